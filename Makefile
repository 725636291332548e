# Every target does its own set-up. `make help` lists them.
VENV ?= .venv
PYTHON = $(VENV)/bin/python
INSTALLED = $(VENV)/installed

.DEFAULT_GOAL = help
.PHONY: help demo install test slow-needs test-slow test-long lint format constraints

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' $(MAKEFILE_LIST) | awk -F'|' '{ printf "%-16s%s\n", $$1, $$2 }'

install: $(INSTALLED) ## Install rsistore and its tools in .venv

demo: $(INSTALLED) ## See the whole job, offline
	$(VENV)/bin/rsis demo

test: $(INSTALLED) ## Run the everyday tests
	$(PYTHON) -m pytest -q -n auto --dist loadgroup -m 'not slow'

# Each file in make/ adds what its slow tests need to SLOW_NEEDS, and what ends that to SLOW_CLEANUP.
include make/*.mk

slow-needs: $(INSTALLED) $(SLOW_NEEDS)

test-slow: MARKS = slow and not long
test-slow: slow-needs ## Run the tests that need Docker, a model, a browser or a cluster
	$(SLOW_TESTS)

test-long: MARKS = long
test-long: slow-needs ## Run the tests that would take CI too long
	$(SLOW_TESTS)

# In a variable, so that `make -n` does not see $(MAKE) and run the line.
SLOW_TESTS = $(PYTHON) -m pytest -q -n auto --dist loadgroup -m '$(MARKS)'; status=$$?; \
	$(MAKE) -s $(SLOW_CLEANUP); exit $$status

lint: $(INSTALLED) ## Check the style, the types and the import contracts
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

format: $(INSTALLED) ## Format the code
	$(VENV)/bin/ruff check --fix-only .
	$(VENV)/bin/ruff format .

constraints: $(INSTALLED) ## Pin the versions that are installed now
	$(VENV)/bin/uv pip freeze -q --python $(PYTHON) --exclude-editable --exclude atheris >constraints.txt

$(PYTHON):
	python3 -m venv $(VENV)

$(VENV)/bin/uv: | $(PYTHON)
	$(PYTHON) -m pip install -q -c constraints.txt uv

$(INSTALLED): pyproject.toml constraints.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install -q --compile-bytecode --python $(PYTHON) -c constraints.txt -e '.[dev]'
	@touch $@
