PYTHON ?= python3
# Many tests mostly wait for a broker, so more workers than cores pay.
WORKERS ?= 4
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo demo-kafka test test-all lint bench-tools

demo: .venv/installed
	$(BIN)/detector demo

demo-kafka: .venv/installed
	$(BIN)/python scripts/demo-kafka

test: .venv/installed-test
	$(BIN)/python -m pytest -m "not cluster" --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

# The tests that `make test` leaves out.
test-all: .venv/installed-test-all
	$(BIN)/python -m pytest -m cluster

lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Quix Streams needs an older pydantic, so it gets an environment of its own.
bench-tools: .venv/installed
	$(INSTALL) '.[bench]'
	$(PYTHON) -m venv .venv-quix
	.venv-quix/bin/python -m pip install --quiet quixstreams

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/installed-test: .venv/installed
	$(INSTALL) '.[test]'
	touch $@

# gssapi is built from source, against Kerberos's headers (Debian: libkrb5-dev).
.venv/installed-test-all: .venv/installed-test
	$(INSTALL) '.[kerberos]' pyspark pyarrow
	touch $@
