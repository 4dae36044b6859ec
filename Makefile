PYTHON ?= python3
BIN := .venv/bin

# The newest CUDA that the driver supports, or nothing without a card. `make CUDA=12` overrides it.
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA (UMD )?Version: *([0-9]+).*/\2/p')
EXTRA := $(if $(CUDA),cuda$(if $(filter 12,$(CUDA)),12,13))
comma := ,

.PHONY: demo test lint benchmark

demo: .venv/run-$(EXTRA)
	@$(BIN)/pairmill demo

test: .venv/dev-$(EXTRA)
	$(BIN)/pytest $(PYTEST_OPTIONS)

lint: .venv/dev-$(EXTRA)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev-$(EXTRA)
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-$(EXTRA): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(EXTRA),[$(EXTRA)])'
	touch $@

.venv/dev-$(EXTRA): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev$(if $(EXTRA),$(comma)$(EXTRA))]'
	touch $@
