PYTHON ?= python3
BIN := .venv/bin
RIVALS := benchmarks/.rivals

.PHONY: setup torch demo quick test lint generated stress rivals bench

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q fuzzydist
	$(BIN)/python -m fuzzydist.descriptors.dinov2_weights
	touch $@

# On Linux, PyTorch brings CUDA's libraries: about 5 GB.
torch: .venv/torch-ready

.venv/torch-ready: .venv/ready
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[torch]'
	$(BIN)/python -m tests.support.networks
	touch $@

demo: setup
	$(BIN)/fuzzydist demo

quick: setup
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not ray and not torch and not stress"

test: torch
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

stress: torch
	$(BIN)/pytest -m stress

lint: torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The files that follow from the options and the verbs.
generated: setup
	$(BIN)/python -m fuzzydist.commands.jobs.schema >jobs/job.schema.json
	$(BIN)/python -m fuzzydist.cli.stub >fuzzydist/__init__.pyi
	$(BIN)/ruff check --quiet --fix fuzzydist/__init__.pyi --select I
	$(BIN)/ruff format --quiet fuzzydist/__init__.pyi

rivals: $(RIVALS)/ready

$(RIVALS)/ready: benchmarks/rivals/requirements.txt
	$(PYTHON) -m venv $(RIVALS)
	$(RIVALS)/bin/python -m pip install --quiet --requirement $<
	$(RIVALS)/bin/python -c 'from transformers import AutoModel as M; \
		M.from_pretrained("facebook/dinov2-small"); M.from_pretrained("microsoft/resnet-18")'
	touch $@

bench: setup rivals
	$(BIN)/python -m benchmarks.race
