PYTHON ?= python3
BIN := .venv/bin
OHIF_VERSION := 3.13.2

.PHONY: demo test setup lint

demo: .venv/runtime.stamp
	$(BIN)/preread demo

test: setup .cache/ohif
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

setup: .venv/development.stamp

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "preread needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv

# The demo needs no torch, which is several gigabytes.
.venv/runtime.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/development.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[train,dev]'
	touch $@ .venv/runtime.stamp

# The viewer that one test opens results in. Without npm, that test is skipped.
.cache/ohif:
	@if command -v npm >/dev/null; then \
		rm -rf $@.partial && mkdir -p $@.partial && cd $@.partial && \
		tar -xzf "$$(npm pack --silent @ohif/app@$(OHIF_VERSION))" && mv package/dist ../ohif && \
		cd .. && rm -r ohif.partial; \
	fi
