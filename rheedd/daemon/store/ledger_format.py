"""The tables of the ledger, a SQLite file, and how to open it. docs/operating.md describes them.

A ledger of an earlier format is read as it is, and brought up to date by the first write.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rheedd.errors import ConfigError, RheeddError

FILE_NAME = "ledger.sqlite"

# The tables that each format added, from format 1.
TABLES = (
    (
        "videos (name TEXT, generation INTEGER, time REAL, wafer TEXT, event TEXT, file TEXT, "
        "PRIMARY KEY (name, generation))",
        "stops (id TEXT PRIMARY KEY, time REAL, wafer TEXT, event TEXT)",
        "skipped (name TEXT PRIMARY KEY)",
        "memory (key TEXT PRIMARY KEY, value TEXT)",
    ),
    (
        "turns (time REAL PRIMARY KEY, wafer TEXT, event TEXT)",
        "pictures (event_time REAL, direction TEXT, jpeg BLOB, PRIMARY KEY (event_time, direction))",
    ),
)
FORMAT_VERSION = len(TABLES)


def upgrade(db: sqlite3.Connection) -> None:
    """Adds the missing tables in one transaction. An empty file becomes a ledger."""
    if (version := version_of(db)) < FORMAT_VERSION:
        db.executescript(f"BEGIN; {_missing(version, '')} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


def _missing(version: int, kind: str) -> str:
    return "".join(
        f"CREATE {kind} TABLE IF NOT EXISTS {table};" for added in TABLES[version:] for table in added
    )


@contextmanager
def reading(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """Opens the ledger without needing the right to write. Tables that the file lacks appear empty."""
    path = state_dir / FILE_NAME
    try:
        # "rw" falls back to read-only, and where it may, rolls back what a killed daemon left half done.
        address = f"{path.as_uri()}?mode=rw" if path.exists() else ":memory:"
        with closing(sqlite3.connect(address, uri=True)) as db:
            db.text_factory = lambda text: text.decode(errors="replace")  # or one bad byte fails a query
            version = version_of(db)
            if version > FORMAT_VERSION:
                raise ConfigError(f"{path}: written by a newer rheedd (format {version}); upgrade this one")
            db.executescript(f"PRAGMA temp_store = MEMORY; {_missing(version, 'TEMP')}")
            yield db
    except sqlite3.OperationalError as error:
        raise RheeddError(f"{path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise ConfigError(f"{path}: {error}; restore it from a backup, or move it away") from error


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
