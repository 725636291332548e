# The fault tests in full, and the fuzzers. See docs/explanation/measurements.md.
FUZZ_DIR ?= $(CURDIR)/.cache/fuzz
FUZZ_SECONDS ?= 600

.PHONY: torture faults fuzz atheris

torture: faults fuzz ## Run every crash, kill and corruption test in full, and the fuzzers

faults: $(INSTALLED) bubblewrap
	RSIS_TORTURE=1 $(PYTHON) -m pytest -q -n auto --dist worksteal tests/faults

fuzz: fuzz-pack fuzz-bundle fuzz-reply

fuzz-%: atheris
	$(PYTHON) tests/fuzz/with_atheris.py $* $(FUZZ_DIR) $(FUZZ_SECONDS)

atheris: $(INSTALLED)
	$(VENV)/bin/uv pip install -q --python $(PYTHON) atheris==3.0.0
