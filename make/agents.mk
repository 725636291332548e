# Claude Code and Codex for the slow tests, from their makers' packages. See docs/start/repository.md.
AGENTS_DIR = $(CURDIR)/.cache/agents
CLAUDE_AGENT_SDK = 0.2.184
CODEX_CLI_BIN = 0.173.0
AGENTS_INSTALLED = $(AGENTS_DIR)/installed-$(CLAUDE_AGENT_SDK)-$(CODEX_CLI_BIN)

SLOW_NEEDS += agents

.PHONY: agents

agents: $(AGENTS_INSTALLED) ## Install Claude Code and Codex, which the tests run with no network

$(AGENTS_INSTALLED): | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install -q --no-deps --python $(PYTHON) --target $(AGENTS_DIR) \
		claude-agent-sdk==$(CLAUDE_AGENT_SDK) openai-codex-cli-bin==$(CODEX_CLI_BIN)
	mkdir -p $(AGENTS_DIR)/links
	ln -sf ../claude_agent_sdk/_bundled/claude ../codex_cli_bin/bin/codex $(AGENTS_DIR)/links/
	@touch $@
