PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo
# The tests and the benchmark put this folder on their path when they need allennlp-models.
# Installed the usual way, it would be imported by every `allennlp` command.
PEER := .venv/peer

.PHONY: setup demo test test-all lint bench gpu-check

setup: .venv/.ready

.venv/.ready: pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt torch
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,mcp,models,onnx,parquet]'
	$(BIN)/pip install --quiet --no-deps --require-hashes -r qanet_bootstrap/allennlp.txt
	$(BIN)/pip install --quiet --no-deps --require-hashes -r benchmarks/allennlp-models.txt \
		--upgrade --target $(PEER)
	touch $@

demo: export ALLENNLP_LOG_LEVEL = ERROR
demo: setup
	$(BIN)/allennlp train training_configs/overfit.jsonnet -s $(DEMO) --force
	$(BIN)/allennlp evaluate $(DEMO)/model.tar.gz fixtures/train-v2.0.json
	$(BIN)/allennlp predict $(DEMO)/model.tar.gz fixtures/questions.jsonl
	$(BIN)/allennlp answer "When was Uranus discovered?" fixtures/uranus.txt
	$(BIN)/allennlp answer "When was Pluto discovered?" fixtures/uranus.txt

# Each worker takes one core.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

test: setup
	$(PYTEST) -m 'not slow'

test-all: setup
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	$(BIN)/python -m benchmarks.run
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.runtime
	$(BIN)/python -m benchmarks.growth
# DOCUMENTS holds folders, and QUESTIONS names files of questions about them. See docs/results.md.
	$(if $(QUESTIONS),$(BIN)/python -m benchmarks.folders score $(QUESTIONS) --folders $(DOCUMENTS))

# It runs in the environment that is active, which has a CUDA build of torch. See docs/gpu.md.
gpu-check:
	$(PYTHON) -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch finds no GPU.')"
	$(PYTHON) -m pytest -q tests/test_cuda.py tests/acceleration/test_triton_kernels.py -m 'not slow'
	$(PYTHON) -m benchmarks.gpu
