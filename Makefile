# Needs only Linux, Python 3.11+, make and git. The rest is installed into .venv and .tools on first use.

PYTHON ?= python3
# For example: make test PYTEST_ARGS="-k migration -n 0"
PYTEST_ARGS ?=

BIN := .venv/bin
VENV := .venv/.installed
TOOLS := .tools/.installed
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header

.PHONY: test lint lock install

test: lint $(TOOLS)
	$(BIN)/pytest -q -n auto --maxprocesses 4 $(PYTEST_ARGS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests run on the very versions that the image ships, hence the constraint.
lock: | $(BIN)/uv
	$(COMPILE) --output-file requirements.txt
	$(COMPILE) --extra dev --constraint requirements.txt --output-file requirements-dev.txt

install: $(VENV) $(TOOLS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

# Bytecode is compiled once here, or the first start of the operator would spend a test's time-out on it.
$(VENV): pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements-dev.txt -e .
	touch $@

$(TOOLS): hack/install_tools.py | $(VENV)
	$(BIN)/python hack/install_tools.py .tools
	touch $@
