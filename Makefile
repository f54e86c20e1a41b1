# ARGS goes to the daemon or to pytest: make test ARGS='-k rotation'
# PYTHON chooses the interpreter of a new environment: make test PYTHON=python3.13

BIN := .venv/bin
# Most slow tests wait for a pool, so more workers than cores still pay.
WORKERS ?= 8
PARALLEL := -n $(WORKERS) --dist loadfile

.PHONY: run test test-quick bytecode bench check dashboards packages

run: .venv/runtime-installed
	@exec $(BIN)/python -m condor_ledger.demo $(ARGS)

test: bytecode
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

test-quick: bytecode
	$(BIN)/python -m pytest $(PARALLEL) -m 'not pool and not slow' $(ARGS)

# Under PYTHONDONTWRITEBYTECODE, each of the commands that tests start would compile the source again.
bytecode: .venv/dev-installed
	@$(BIN)/python -m compileall -q daemon

bench: bytecode
	$(BIN)/python -m benchmarks $(ARGS)

check: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict daemon
	$(BIN)/lint-imports

dashboards: .venv/dev-installed
	$(BIN)/python -m grafana.generator

packages: .venv/dev-installed
	$(BIN)/python packaging/build.py $(ARGS)

.venv/runtime-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/runtime-installed

# pip arrives last, so a half-made environment does not count as made.
$(BIN)/pip:
	@PYTHON='$(PYTHON)' sh .ci/make-venv .venv
