PYTHON ?= python3
BIN := .venv/bin
# Each of the many processes that the tests start would otherwise compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint bench generate

demo: .venv/.installed
	$(BIN)/evalmon demo

# The tests' processes already fill the cores, so idle threads that spin only slow them.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --dist loadfile --no-loadscope-reorder

test: .venv/.installed-dev
	$(PYTEST) --tier quick -n 2

# These tests often wait for a server, so three of them keep two cores busy.
test-all: test
	$(PYTEST) --tier rest -n 3

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks

generate: .venv/.installed-dev
	$(BIN)/python -m deploy.regenerate

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/.installed
