# `python3` is older than 3.11 on Ubuntu 22.04 and RHEL 9, where a newer one has its version in its name.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
NEW_VENV = $(or $(PYTHON),$(error rheedd needs Python 3.11 or newer: install it, or set PYTHON)) -m venv
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint lowest windows

demo: .venv/.runtime
	$(BIN)/rheedd demo

test: .venv/.dev
	$(BIN)/python -m compileall -q rheedd  # once, for the hundreds of processes that the tests start
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the demo in a fresh environment, on the lowest version of each dependency that pyproject.toml allows.
# The tests after it reach what the demo does not: a terminal, keys, cameras, streams and the command line.
LOWEST := .venv/lowest
LOWEST_TESTS ?= tests/frames tests/report/test_commands.py \
	tests/daemon/test_service.py tests/stop/test_falling_behind.py
lowest:
	$(NEW_VENV) --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct --editable .
	$(LOWEST)/bin/rheedd demo
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) hypothesis psutil pytest
	$(LOWEST)/bin/pytest --quiet --disable-warnings $(LOWEST_TESTS)

# Runs client.py as a program on Windows Python 3.8, against the real stop logic. It needs wine and micromamba.
# Python would obey a pyvenv.cfg in the folder above its own, so it lies two folders down.
WINDOWS := $(CURDIR)/.venv/windows/python
windows: .venv/.dev $(WINDOWS)/Lib/site-packages/zmq
	WINEPREFIX=$(WINDOWS)-wine WINEDEBUG=-all RHEEDD_CLIENT_PYTHON="wine $(WINDOWS)/python.exe" \
		$(BIN)/pytest tests/stop/test_script.py

$(WINDOWS)/Lib/site-packages/zmq: | $(BIN)/pip
	micromamba create --yes --quiet --platform win-64 --channel conda-forge --prefix $(WINDOWS) python=3.8
	rm -rf $(WINDOWS)/lib  # laid out for Linux, and Wine would take it for Lib
	$(BIN)/pip install --quiet --platform win_amd64 --python-version 3.8 --only-binary=:all: --target $(@D) pyzmq

$(BIN)/pip:
	$(NEW_VENV) .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[train,dask,dev]'
	touch $@
