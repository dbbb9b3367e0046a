# Needs only Linux, Python 3.11+, make and git. The rest is installed into .venv and .tools on first use.

PYTHON ?= python3
# For example: make test PYTEST_ARGS="-k migration -n 0"
PYTEST_ARGS ?=
# `make demo KEEP=1` leaves the cluster up, to explore.
KEEP ?=
# Some of: fleet replicas tenants latency takeover churn logs capture. Empty means all.
PARTS ?=
# A range gives scores. One seed, or SEED/MODEL, gives its timeline.
SEEDS ?= 6001-8000

BIN := .venv/bin
VENV := .venv/.installed
TOOLS := .tools/.installed
MONITORING := .tools/.monitoring-installed
MODEL_VENV := .venv-model/.installed
# The tests mostly wait, so there are more workers than a small machine has cores.
PYTEST := $(BIN)/pytest -q -n 6 --dist loadgroup
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header

.PHONY: test test-all demo playground test-model sim bench lint lock install

test: lint $(TOOLS) $(MONITORING)
	$(PYTEST) -m "not slow" $(PYTEST_ARGS)

# Adds the tests that start a control plane of their own, or must take real time.
test-all: test
	$(PYTEST) -m slow $(PYTEST_ARGS)

demo: $(VENV) $(TOOLS)
	@exec $(BIN)/python -m hack.demo $(if $(filter 1,$(KEEP)),--keep)

# The cluster of docs/tutorial.md.
playground: $(VENV) $(TOOLS) $(MONITORING)
	@exec $(BIN)/python -m hack.playground

# Not part of `test`: it downloads PyTorch and a model.
test-model: $(VENV) $(TOOLS) $(MODEL_VENV)
	@exec $(BIN)/python -m hack.real_model

sim: $(VENV) $(MONITORING)
	@exec $(BIN)/python -m tests.sim $(SEEDS)

bench: $(VENV) $(TOOLS) $(MONITORING)
	@exec $(BIN)/python -m hack.bench $(PARTS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests run on the very versions that the image ships, hence the constraint.
lock: | $(BIN)/uv
	$(COMPILE) --output-file requirements.txt
	$(COMPILE) --extra dev --constraint requirements.txt --output-file requirements-dev.txt

install: $(VENV) $(TOOLS) $(MONITORING)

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

$(MONITORING): hack/install_monitoring.py | $(TOOLS)
	$(BIN)/python hack/install_monitoring.py .tools
	touch $@

# With pip, so that a CPU build of PyTorch that pip is configured to find is used.
$(MODEL_VENV):
	$(PYTHON) -m venv .venv-model
	.venv-model/bin/pip install --quiet torch==2.13.0
	.venv-model/bin/pip install --quiet 'transformers[serving]==5.27.1'
	touch $@
