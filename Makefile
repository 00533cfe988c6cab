# Each target sets up .venv first. ARGS adds overrides: make pacs ARGS="backbone=resnet18 steps=300"
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
READY = $(VENV)/.installed
STUDIES = demo quick fast spurious pacs officehome vlcs defaults domainbed adaptation robustness

.PHONY: help install test test-slow lint benchmark report speed parity reproduce gpu $(STUDIES)

help:
	@echo "studies: benchmark $(STUDIES)"
	@echo "others:  install test test-slow lint report speed parity reproduce gpu"

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable '.[dev]'
	touch $@

$(STUDIES): $(READY)
	$(BIN)/dgbench -cn $@ download=true $(ARGS)

benchmark: defaults

report: $(READY)
	$(BIN)/dgbench report $(ARGS)
	$(BIN)/dgbench report $(ARGS) --format html --output results/report.html

# make speed DOMAINBED=path/to/checkout ARGS="reference resnet50"
speed: $(READY)
	$(BIN)/python benchmarks/speed.py $(if $(DOMAINBED),--domainbed "$(DOMAINBED)") $(ARGS)

parity: $(READY)
	$(BIN)/pip install --quiet backpack-for-pytorch
	$(BIN)/python benchmarks/parity.py "$(DOMAINBED)" $(ARGS)

reproduce: $(READY)
	$(BIN)/python benchmarks/reproduce.py $(ARGS)

gpu: $(READY)
	$(BIN)/python benchmarks/gpu.py $(if $(DOMAINBED),--domainbed "$(DOMAINBED)") $(ARGS)

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow" $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
