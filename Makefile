PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs references gpu-checks

demo: .venv/installed
	@$(BIN)/medda train --recipe pneumonia_dsan.yaml --set model.image_size=112

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy medda
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build

references: .venv/installed
	$(BIN)/python -m docs.references

# DATA holds kermany_fullres, kermany/chest_xray and office31: see docs/performance.md.
gpu-checks: .venv/installed-dev
	@test -d "$(DATA)" || { echo "Name the data: make gpu-checks DATA=FOLDER"; exit 2; }
	@$(BIN)/python -c "from medda.devices import best_device; best_device().type == 'cpu' and exit('No GPU')"
	$(BIN)/pytest tests/devices/test_gpu.py
	$(BIN)/python -m benchmarks.speed "$(DATA)/kermany_fullres"
	$(BIN)/python benchmarks/survey.py "$(DATA)" --out runs/survey

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@ .venv/installed
