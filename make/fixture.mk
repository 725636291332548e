.PHONY: fixture

fixture: $(INSTALLED) ## Write fixtures/format-2 again, while that format is unreleased
	PYTHONPATH=tests $(PYTHON) fixtures/write_format_2.py
