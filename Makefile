# Every target does its own set-up. It needs Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
ARGS ?=

.PHONY: audit audit-all compare images test test-slow lint locks bench

audit: .venv/.installed ## The standard suite
	$(BIN)/envaudit audit --suite standard --exit-zero $(ARGS)

audit-all: .venv/.installed ## Every environment of the default families
	$(BIN)/envaudit audit --exit-zero $(ARGS)

compare: .venv/.installed ## Behaviour and costs of two stacks: make compare OLD=core@1.3.0 NEW=core
	$(BIN)/envaudit compare "$${OLD:?give OLD=STACK}" "$${NEW:?give NEW=STACK}" $(ARGS)

images: .venv/.installed ## The Docker images of the default families
	$(BIN)/envaudit images build $(ARGS)

test: .venv/.tools
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

test-slow: .venv/.tools ## Real packages, old releases and Docker
	$(BIN)/pytest -q -n 2 --dist loadgroup -m slow -rs --durations=10 $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

locks: .venv/.installed
	$(BIN)/python tools/lock_families.py $(ARGS)

bench: .venv/.tools
	$(BIN)/python tools/bench_audit.py $(ARGS)
	$(BIN)/python tools/bench_timing.py

.venv/.installed: pyproject.toml
	$(PYTHON) tools/bootstrap.py .
	touch $@

.venv/.tools: .venv/.installed
	$(PYTHON) tools/bootstrap.py '.[test,lint]'
	touch $@
