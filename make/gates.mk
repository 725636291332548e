# The simulations behind the tables in docs/explanation/measurements.md. They are seeded, so each run prints the same figures.
.PHONY: gate-benchmark

gate-benchmark: $(INSTALLED) ## Measure the gates beside greedy acceptance and GEPA
	$(PYTHON) benchmarks/gates/default.py
	$(PYTHON) benchmarks/gates/campaigns.py
	$(PYTHON) benchmarks/gates/rounds.py
	$(PYTHON) benchmarks/gates/options.py
