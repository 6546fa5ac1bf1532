PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs fixtures

demo: $(VENV)/installed
	mkdir -p demo
	$(BIN)/python examples/rents.py demo/rents.csv
	$(BIN)/clusterwise fit demo/rents.csv --target rent --out demo/rents.cw --report demo/rents.html
	$(BIN)/clusterwise explain demo/rents.cw demo/rents.csv --row 1
	$(BIN)/clusterwise predict demo/rents.cw demo/rents.csv --out demo/predictions.csv

test: $(VENV)/installed
	$(BIN)/pytest -q -n 2 --dist loadgroup

fixtures: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python tests/fixtures/write.py

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	$(BIN)/mkdocs build --strict --quiet

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@
