# `make demo` and `make test` install into .venv first. VENV=path uses another virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= .venv-lowest
TORCH ?= torch
PYTEST := pytest -q -n auto --dist worksteal

# Many tests start a command, which would otherwise compile its sources each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-lowest test-bundles lint proofs clean

demo: $(VENV)/.lipcert
	$(BIN)/lipcert demo

test: lint
	$(BIN)/$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.lipcert-dev
	$(BIN)/$(PYTEST) -m slow

# Each NAME>=X of pyproject.toml becomes NAME==X, but for PyTorch, whose old releases bring gigabytes of CUDA along.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | sed '/^torch>/d; s/>=/==/' >$(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/lowest.txt $(TORCH) --editable '.[suite,torch]'
	$(LOWEST)/bin/lipcert demo
	$(LOWEST)/bin/$(PYTEST) --ignore tests/proofs

# Writes a bundle of each format from a wheel. Each then installs its own requirements, and repeats its check.
test-bundles: $(VENV)/.lipcert
	rm -rf build/wheel build/lib
	$(BIN)/python -m pip install --quiet --no-deps --target build/wheel .
	PYTHONPATH=$(CURDIR)/build/wheel $(BIN)/python -P tests/bundles.py

lint: $(VENV)/.lipcert-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proofs:
	$(MAKE) -C proofs

clean:
	rm -rf build dist .hypothesis .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.lipcert: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.lipcert-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
