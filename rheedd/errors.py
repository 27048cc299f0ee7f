"""Failures that a user can mend. Each prints as one line and sets the exit code."""

EXIT_FAILED = 1
EXIT_NO_RESULT = 3
EXIT_BAD_CONFIG = 78


class RheeddError(Exception):
    """The message names the file or setting at fault, and the cause."""

    exit_code = EXIT_FAILED


class InputError(RheeddError):
    """A video, label file, model or message cannot be used."""


class ConfigError(RheeddError):
    """The configuration is wrong; restarting will not help."""

    exit_code = EXIT_BAD_CONFIG
