PYTHON ?= python3
BIN = $(if $(filter Windows_NT,$(OS)),Scripts,bin)
PYTEST = pytest -n 2 --dist loadfile $(ARGS)

.PHONY: demo test test-oldest lint docs

demo: .venv-demo/installed
	mkdir -p build
	.venv-demo/$(BIN)/nearkin train examples/fish.csv --target Species --model build/fish.nearkin --report build/fish.html

test: .venv-test/installed
	.venv-test/$(BIN)/$(PYTEST)

# The lowest version of each dependency that pyproject.toml allows. Some have no wheel past Python 3.11.
test-oldest: .venv-oldest/installed
	.venv-oldest/$(BIN)/$(PYTEST)

lint: .venv-test/installed
	.venv-test/$(BIN)/ruff check .
	.venv-test/$(BIN)/ruff format --check .
	.venv-test/$(BIN)/mypy
	.venv-test/$(BIN)/lint-imports

docs: .venv-docs/installed
	.venv-docs/$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs

build/oldest.txt: pyproject.toml .ci/oldest.py
	mkdir -p build
	$(PYTHON) .ci/oldest.py $@

.venv-test/installed: INSTALL = '.[test,lint]'
.venv-docs/installed: INSTALL = '.[docs]'
.venv-oldest/installed: INSTALL = '.[test]' --constraint build/oldest.txt
.venv-oldest/installed: build/oldest.txt
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/python -m pip install --quiet --editable $(or $(INSTALL),.)
	touch $@
