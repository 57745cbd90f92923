PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-long lint

demo: .venv/demo.installed
	$(BIN)/cpsmon demo $(ARGS)

test: .venv/test.installed
	$(BIN)/pytest --numprocesses=3 --dist=worksteal -m "not long" $(ARGS)

test-long: .venv/test.installed
	$(BIN)/pytest --numprocesses=3 --dist=worksteal -m long $(ARGS)

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cpsmon needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv

# The stem is an extra of pyproject.toml.
.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
