PYTHON ?= python3
BIN := .venv/bin
# Each of the many processes that the tests start would otherwise compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench generate

demo: .venv/.installed
	$(BIN)/evalmon demo

# The tests' processes already fill the cores, so idle threads that spin only slow them.
test: export OMP_NUM_THREADS = 1
test: .venv/.installed-dev
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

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
