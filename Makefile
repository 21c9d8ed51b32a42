# Each target sets up the virtual environment that it needs, under .venv/.
# To use another interpreter: make test PYTHON=python3.15
PYTHON ?= python3
TAG := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
VENV := .venv/$(TAG)
BIN := $(VENV)/bin
TOOLS ?= $(CURDIR)/.venv/tools

.PHONY: demo test test-deploy lint bench clean

demo: $(VENV)/has-core
	$(BIN)/dvalid demo

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

# Needs root, and the programs that .ci/run installs.
test-deploy: $(VENV)/has-test $(VENV)/has-deploy
	PATH="$(TOOLS)/bin:$$PATH" tests/deploy/isolated $(BIN)/pytest -q tests/deploy $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs Python 3.14, on which the peers install.
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv

$(VENV)/has-core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/has-%: $(VENV)/has-core
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
