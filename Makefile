PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
VENV ?= .venv
export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test test-all lint

demo: $(VENV)/.run
	$(VENV)/bin/edge-novelty demo

test: $(VENV)/.develop
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile -m "not slow" $(TESTS)

test-all: $(VENV)/.develop
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile $(TESTS)

lint: $(VENV)/.develop
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.develop: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable '.[test,lint]'
	touch $@
