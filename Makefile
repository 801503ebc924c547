# Needs only Python 3.11 or later. Everything is installed into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/earmark-dev
SHARED ?= ../shared
PROTOCOLS ?= $(CACHE)/protocols

.PHONY: demo test lint setup bench accuracy speed
.DELETE_ON_ERROR:

demo: $(VENV)/.base
	$(BIN)/earmark demo

test: lint
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 $(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(VENV)/.dev

bench: accuracy speed

# For example: make accuracy BENCH="books far --sample".
accuracy: setup $(PROTOCOLS)/meetings/test/reference.rttm
	$(BIN)/python benchmarks/accuracy.py $(PROTOCOLS) --cache $(CACHE)/accuracy --peers $(CACHE)/peers $(BENCH)

# For example: make speed BENCH="em mfcc --quick". See BENCH=--help.
speed: setup $(PROTOCOLS)/meetings/test/reference.rttm
	$(BIN)/python benchmarks/run.py $(PROTOCOLS) --peers $(CACHE)/peers $(BENCH)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.base

$(PROTOCOLS)/meetings/test/reference.rttm: | setup
	$(BIN)/python -m pip install --quiet soxr
	$(BIN)/python $(SHARED)/tools/protocols.py $(SHARED)/data $(PROTOCOLS)
	$(BIN)/python $(SHARED)/tools/meetings.py $(SHARED)/data $(PROTOCOLS)/meetings
