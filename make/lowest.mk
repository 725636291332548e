# Whether the lower bounds in pyproject.toml hold. Run it after changing a dependency.
LOWEST ?= $(CURDIR)/.cache/lowest

.PHONY: test-lowest

test-lowest: $(INSTALLED) ## Test the exports and the store with the oldest dependencies that are allowed
	$(VENV)/bin/uv venv -q --clear --python $(PYTHON) $(LOWEST)
	$(VENV)/bin/uv pip install -q --python $(LOWEST)/bin/python --resolution lowest-direct --only-binary :all: \
		-r pyproject.toml --extra gepa --extra mlflow --extra parquet
	$(VENV)/bin/uv pip install -q --python $(LOWEST)/bin/python --no-deps -e .
	$(VENV)/bin/uv pip install -q --python $(LOWEST)/bin/python hypothesis pytest pytest-xdist
	$(LOWEST)/bin/python -m pytest -q -m 'not slow' tests/reports/test_export.py tests/store
