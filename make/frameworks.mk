# The frameworks that the slow tests run through the gateway, in an environment of their own. See docs/reference/models.md.
FRAMEWORKS_DIR = $(CURDIR)/.cache/frameworks

SLOW_NEEDS += frameworks

.PHONY: frameworks

frameworks: $(FRAMEWORKS_DIR)/installed ## Install google-genai, pydantic-ai, DSPy and LangChain for the tests

$(FRAMEWORKS_DIR)/installed: tests/gateway/frameworks/requirements.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv venv -q --allow-existing --python $(PYTHON) $(FRAMEWORKS_DIR)
	$(VENV)/bin/uv pip install -q --compile-bytecode --python $(FRAMEWORKS_DIR)/bin/python -r $<
	@touch $@
