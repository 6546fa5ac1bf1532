PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
BIN := $(VENV)/bin
FLOORS := $(VENV)-floors/bin/python

.PHONY: demo test lint docs fixtures floors

demo: $(VENV)/installed
	mkdir -p demo
	$(BIN)/python examples/rents.py demo/rents.csv
	$(BIN)/clusterwise fit demo/rents.csv --target rent --out demo/rents.cw --report demo/rents.html
	$(BIN)/clusterwise explain demo/rents.cw demo/rents.csv --row 1
	$(BIN)/clusterwise predict demo/rents.cw demo/rents.csv --out demo/predictions.csv

test: $(VENV)/installed
	$(BIN)/pytest -q -n $(WORKERS) --dist loadgroup

fixtures: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python tests/fixtures/write.py

# The oldest release of each dependency that pyproject.toml allows, in an environment of its own. The tests are those
# that lean most on other libraries.
floors:
	$(PYTHON) -m venv --clear $(VENV)-floors
	$(FLOORS) -m pip install --quiet uv
	$(FLOORS) -m uv pip install --quiet --python $(FLOORS) --resolution lowest-direct \
		--editable ".[skops,onnx,dask,demo]" "onnxruntime>=1.21" "pytest>=8" "hypothesis>=6.100"
	$(FLOORS) -m pip freeze --exclude-editable > $(VENV)-floors/oldest.txt
	$(FLOORS) -m uv pip install --quiet --python $(FLOORS) --constraint $(VENV)-floors/oldest.txt --editable ".[test]"
	$(FLOORS) -m pytest -q -n $(WORKERS) --dist loadgroup tests/floors.py tests/data tests/files tests/export tests/evaluation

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
