PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu-checks

demo: .venv/installed
	@$(BIN)/medda train --recipe pneumonia_dsan.yaml

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy medda
	$(BIN)/lint-imports

# XRAYS is a folder with class folders of full-resolution chest X-rays.
gpu-checks: .venv/installed-dev
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'No CUDA device'"
	$(BIN)/pytest tests/training/test_gpu.py
	$(BIN)/python -m benchmarks.speed $(XRAYS) --device cuda

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@ .venv/installed
