PYTHON ?= python3
STUDY ?= config/config.yaml
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test lint bench bench-slow schema

run: .venv/.run
	@$(BIN)/leakgauge run "$(STUDY)"

test: .venv/.test
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/lint-imports

# One at a time, so that no two compete for the cores.
BENCHMARKS := spectral_norm ridge_sweep lp_decoding posterior_curve large_study scaling
bench-slow: BENCHMARKS := huge_norm huge_ridge
# As in the workflow's jobs, and for both sides alike.
bench bench-slow: export OPENBLAS_THREAD_TIMEOUT := 12
bench bench-slow: .venv/.test
	@for name in $(BENCHMARKS); do PYTHONPATH=tests $(BIN)/python tests/benchmarks/$$name.py || exit 1; done

schema: .venv/.run
	$(BIN)/python -m leakgauge.pipeline.study.schema > config/study.schema.json

.venv/.run: workflow/requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "leakgauge needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12 run")'
	$(PYTHON) -m venv .venv
	$(PIP) -r workflow/requirements.txt
	$(PIP) --no-deps --no-build-isolation --editable .
	@touch $@

.venv/.test: .venv/.run tests/requirements.txt
	$(PIP) -r tests/requirements.txt
	@touch $@
