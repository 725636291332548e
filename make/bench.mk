# rsistore beside Git, restic, DVC and MLflow. See docs/explanation/performance.md.
PEERS ?= $(CURDIR)/.cache/peers
CORPUS ?= trajectories.tar.xz

.PHONY: bench peers

bench: $(INSTALLED) peers ## Measure rsistore beside its peers; ONLY="corpus history" picks groups
	$(PYTHON) -m benchmarks.store --corpus $(CORPUS) --peers $(PEERS)/bin $(ONLY)

peers: $(PEERS)/bin/restic $(PEERS)/bin/mlflow

$(PEERS)/bin/python: | $(VENV)/bin/uv
	$(VENV)/bin/uv venv -q --python $(PYTHON) $(PEERS)

$(PEERS)/bin/mlflow: | $(PEERS)/bin/python
	$(VENV)/bin/uv pip install -q --compile-bytecode --python $(PEERS)/bin/python dvc==3.67.1 mlflow==3.18.2

$(PEERS)/bin/restic: | $(PEERS)/bin/python
	micromamba create -q -y -p $(PEERS)/conda -c conda-forge restic git
	ln -sf ../conda/bin/restic ../conda/bin/git $(PEERS)/bin/
