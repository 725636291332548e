.PHONY: schemas

schemas: $(INSTALLED) ## Write schemas/ and docs/reference/commands.md from the types and the commands' help
	$(PYTHON) schemas/generate.py
	$(PYTHON) schemas/interface.py
