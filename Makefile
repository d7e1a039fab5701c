# Every target does its own set-up. It needs Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
ARGS ?=
FAMILY ?= core robotics minigrid pettingzoo
PORT ?= 8000
LENGTH ?= 60

.PHONY: audit audit-all census compare history record site serve images test test-slow lint locks bench

audit: .venv/.installed ## The standard suite
	$(BIN)/envaudit audit --suite standard --exit-zero $(ARGS)
	$(BIN)/envaudit site

audit-all: .venv/.installed ## Every environment of the default families
	$(BIN)/envaudit audit --exit-zero $(ARGS)

census: .venv/.installed ## Third-party packages, a few environments of each
	$(BIN)/python tools/census.py $(ARGS)
	$(BIN)/envaudit site

compare: .venv/.installed ## Behaviour and costs of two stacks: make compare OLD=core@1.3.0 NEW=core
	$(BIN)/envaudit compare "$${OLD:?give OLD=STACK}" "$${NEW:?give NEW=STACK}" $(ARGS)

history: .venv/.installed ## The standard suite over each family's releases; FAMILY=core takes one
	for family in $(FAMILY); do $(BIN)/envaudit history $$family --exit-zero $(ARGS) || exit; done

record: .venv/.ffmpeg ## 64 Atari games for LENGTH seconds, in the GPU image
	$(BIN)/envaudit record --preset atari64 --stack gpu --seconds $(LENGTH) --clip-rewards --action-penalty 0.0001 $(ARGS)

site: .venv/.installed ## results/site, from the published data and your own runs
	$(BIN)/envaudit site $(ARGS)

serve: site ## The site on this machine alone; asv's pages need a server
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory results/site $(PORT)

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
	$(BIN)/python tools/bench_scale.py
	$(BIN)/python tools/bench_timing.py
	$(BIN)/python tools/bench_calibration.py sizes all
	$(BIN)/python tools/bench_site.py
	$(BIN)/python tools/bench_events.py
	$(BIN)/python tools/bench_reader.py
	$(BIN)/python tools/bench_recorder.py

.venv/.installed: pyproject.toml
	$(PYTHON) tools/bootstrap.py . training offline
	touch $@

.venv/.ffmpeg: .venv/.installed
	command -v ffmpeg >/dev/null || $(PYTHON) tools/bootstrap.py '.[record]'
	touch $@

.venv/.tools: .venv/.ffmpeg
	$(PYTHON) tools/bootstrap.py '.[test,lint]' ray
	touch $@
