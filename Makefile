PYTHON ?= python3
# Labelled responses for the grading benchmark: a JSON Lines file, or a folder of them.
GRADING_DATA ?= tests/grading/kinds.jsonl
# Problem files with difficulties, for the simulations. With none, they make one up.
POOLS ?=
BIN := .venv/bin
# Without bytecode, each of veRL's processes takes three times as long to start.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode

# Each is a script in benchmarks/ that takes no argument.
BENCHMARKS := update rollout advantages overhead commands demo

.PHONY: install install-gpu demo test test-all test-wheel test-installs dist lint constraints \
	bench bench-step bench-grading bench-curricula $(BENCHMARKS:%=bench-%)
.NOTPARALLEL:

install: .venv/installed

.venv/installed: pyproject.toml setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 10) <= sys.version_info[:2] <= (3, 12) else "veRL needs Python 3.10-3.12: run make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	touch $@

# flash-attn's build needs torch, and ninja on the PATH to use more than one core.
install-gpu: install
	PATH="$(abspath $(BIN)):$$PATH" $(INSTALL) --python $(BIN)/python --constraint constraints.txt \
		--no-build-isolation-package flash-attn --editable '.[dev,gpu]'

demo: install
	$(BIN)/mathforge train recipe=demo run_dir=runs/demo-$$(date +%Y%m%d-%H%M%S)

test: install
	$(BIN)/pytest -m 'not slow'

test-all: install
	$(BIN)/pytest

# The wheel is built from the sdist, so this checks both.
dist: install
	rm -rf dist
	$(BIN)/uv build --quiet --python $(BIN)/python

test-wheel: dist
	tests/check_install.sh dist/*.whl

test-installs: test-wheel
	tests/check_install.sh "git+file://$(CURDIR)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: bench-step $(BENCHMARKS:%=bench-%) bench-grading bench-curricula

bench-step: .venv-trl/installed
	$(BIN)/python benchmarks/step.py --trl-python .venv-trl/bin/python

$(BENCHMARKS:%=bench-%): bench-%: install
	$(BIN)/python benchmarks/$*.py

bench-grading: .venv-grading/installed
	$(BIN)/python benchmarks/grading.py '$(GRADING_DATA)' --math-verify-python .venv-grading/bin/python

bench-curricula: install
	$(BIN)/python benchmarks/curricula.py $(POOLS)
	$(BIN)/python benchmarks/simulate.py $(POOLS)
	$(BIN)/python benchmarks/score_stopping.py $(POOLS)

# Each peer has an environment of its own.
.venv-%/installed: benchmarks/requirements-%.txt | install
	test -x .venv-$*/bin/python || $(BIN)/uv venv --quiet --python $(BIN)/python .venv-$*
	$(INSTALL) --python .venv-$*/bin/python --requirement $<
	touch $@

# Moves every pin that pyproject.toml no longer allows, and adds new ones.
constraints:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --extra dev --extra gpu --no-annotate --no-header \
		pyproject.toml --output-file constraints.txt
