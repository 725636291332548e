# What the tests of the sandboxes and of Harbor tasks need. See docs/reference/sandboxes.md.
BASE_IMAGE = rsistore-base
HARBOR_DIR ?= $(CURDIR)/.cache/harbor
HARBOR_VERSION = 0.26.0

SLOW_NEEDS += containers

.PHONY: containers base-image bubblewrap harbor

containers: bubblewrap base-image harbor ## Install all that the tests in containers need

# $(call debian,PROGRAM,PACKAGE)
debian = command -v $(1) >/dev/null || { apt-get update -qq; apt-get install -y -qq -o DPkg::Lock::Timeout=600 $(2) >/dev/null; }

bubblewrap:
	@$(call debian,bwrap,bubblewrap)

base-image: ## Build the terminal template's image from Debian's packages, with no registry
	@docker image inspect $(BASE_IMAGE) >/dev/null 2>&1 || { set -e; \
		$(call debian,mmdebstrap,mmdebstrap); \
		work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
		mmdebstrap --quiet --variant=essential --include=python3 \
			--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
			--dpkgopt='path-exclude=/usr/share/man/*' bookworm "$$work/root.tar"; \
		docker import --change 'CMD ["bash"]' --change 'ENV LANG=C.UTF-8' \
			--change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
			"$$work/root.tar" $(BASE_IMAGE); }

harbor: $(HARBOR_DIR)/bin/harbor ## Install Harbor, with the Python and the Compose plug-in that it needs

# The plug-in goes in a Docker configuration of its own, so that the user's stays as it is. Compose uses
# the engine's own builder: it refuses conda-forge's Buildx, which reports no version.
$(HARBOR_DIR)/bin/harbor:
	micromamba create -q -y -p $(HARBOR_DIR)/conda -c conda-forge python=3.12 uv docker-compose
	$(HARBOR_DIR)/conda/bin/uv pip install -q --compile-bytecode --python $(HARBOR_DIR)/conda/bin/python \
		harbor==$(HARBOR_VERSION)
	mkdir -p $(HARBOR_DIR)/bin $(HARBOR_DIR)/docker/cli-plugins
	ln -sf ../../conda/bin/docker-compose $(HARBOR_DIR)/docker/cli-plugins/
	ln -sf ../conda/bin/harbor $@
