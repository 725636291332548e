# A real model for the slow tests: SmolLM2-135M-Instruct under ollama, on loopback. See docs/explanation/measurements.md.
MODEL_DIR ?= $(CURDIR)/.cache/model
MODEL_PORT ?= 18434
# By name, since a mirror of the hub may serve a model's files and not their list.
MODEL_FILES = config.json generation_config.json model.safetensors special_tokens_map.json tokenizer.json tokenizer_config.json

OLLAMA = HOME=$(MODEL_DIR)/home OLLAMA_HOST=127.0.0.1:$(MODEL_PORT) OLLAMA_NO_CLOUD=1 \
	OLLAMA_NUM_PARALLEL=1 OLLAMA_KEEP_ALIVE=1h $(MODEL_DIR)/ollama/bin/ollama

SLOW_NEEDS += model-start
SLOW_CLEANUP += model-stop

.PHONY: model-install model-start model-stop

model-install: $(MODEL_DIR)/ollama/bin/ollama $(MODEL_DIR)/Modelfile ## Download ollama and the test model

model-start: model-install ## Serve the test model on loopback
	@mkdir -p $(MODEL_DIR)/home
	@$(OLLAMA) list >/dev/null 2>&1 || { \
		$(OLLAMA) serve >$(MODEL_DIR)/log 2>&1 </dev/null & echo $$! >$(MODEL_DIR)/pid; }
	@for try in $$(seq 60); do $(OLLAMA) list >/dev/null 2>&1 && exit; sleep 0.5; done; cat $(MODEL_DIR)/log; exit 1
	@$(OLLAMA) show smol135 >/dev/null 2>&1 \
		|| $(OLLAMA) create smol135 -q q8_0 -f $(MODEL_DIR)/Modelfile >$(MODEL_DIR)/create.log 2>&1 \
		|| { tail -n 3 $(MODEL_DIR)/create.log; exit 1; }
	@echo "openai/smol135 answers at http://127.0.0.1:$(MODEL_PORT)/v1"

# The id in an old pid file may belong to another process by now.
model-stop: ## Stop the server that model-start started
	@pid=$$(cat $(MODEL_DIR)/pid 2>/dev/null) && ps -o args= -p $$pid | grep -qF $(MODEL_DIR)/ollama && kill $$pid; \
		rm -f $(MODEL_DIR)/pid

$(MODEL_DIR)/ollama/bin/ollama:
	micromamba create -q -y -p $(MODEL_DIR)/ollama -c conda-forge 'ollama=0.24.0=cpu*'

$(MODEL_DIR)/Modelfile: | $(INSTALLED)
	$(PYTHON) -c "import sys, huggingface_hub as hub; [hub.hf_hub_download('HuggingFaceTB/SmolLM2-135M-Instruct', \
		name, local_dir='$(MODEL_DIR)/weights') for name in sys.argv[1:]]" $(MODEL_FILES)
	printf 'FROM ./weights\nPARAMETER num_thread 1\nPARAMETER num_ctx 2048\n' >$@
