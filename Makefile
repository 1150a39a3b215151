PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint stress

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m fuzzydist.vision.weights
	touch $@

demo: setup
	$(BIN)/fuzzydist demo

test: setup
	$(BIN)/pytest

stress: setup
	$(BIN)/pytest -m stress

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
