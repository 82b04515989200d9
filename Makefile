PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-packaging bench lint pins uplot
.DEFAULT_GOAL := install

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Dynatide needs Python 3.15 or later. Name one with: make PYTHON=python3.15")'
	test -x $(BIN)/uv && $(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { $(PYTHON) -m venv --clear .venv && $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirements requirements.txt --editable .
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -c 'import dynatide.cli.simulate'  # writes its bytecode
	touch $@

demo: install
	$(BIN)/dynatide demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Builds, installs and deploys the real artifacts, so it needs PyPI and npm.
test-packaging: install
	$(BIN)/pytest tests/packaging

bench: install
	@failed=0; for script in benchmarks/[!_]*.py; do echo "== $$script"; $(BIN)/python $$script || failed=1; done; exit $$failed

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Run after changing pyproject.toml. `make pins UPGRADE=--upgrade` moves to new releases.
COMPILE := $(BIN)/uv pip compile --quiet --no-annotate --custom-compile-command "make pins"
LAMBDA_PINS := infra/dynatide_cdk/lambda-requirements.txt
pins:
	$(COMPILE) pyproject.toml --all-extras --universal --fork-strategy fewest --python-version 3.15 $(UPGRADE) --output-file requirements.txt
	$(COMPILE) pyproject.toml --extra lambda --constraints requirements.txt --upgrade --python-version 3.15 --output-file $(LAMBDA_PINS)

# The report inlines uPlot, and a pip user has no npm, so its files are kept here unchanged.
UPLOT_VERSION := 1.6.32
UPLOT := src/dynatide/advisor/report/uplot
uplot:
	set -e; packed=$$(npm pack --silent uplot@$(UPLOT_VERSION)); \
	tar -xzmf $$packed -C $(UPLOT) --strip-components 1 package/LICENSE; \
	tar -xzmf $$packed -C $(UPLOT) --strip-components 2 package/dist/uPlot.iife.min.js package/dist/uPlot.min.css; \
	rm $$packed
