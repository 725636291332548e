# Whether the tests notice a change to the rules or the gates. See docs/explanation/architecture.md.
# To try fewer: make mutate-gates MUTATE='--only paired.py --sample 20 --seed 1'
.PHONY: mutate

mutate: mutate-rules mutate-gates ## Change the rules and gates, and list what no test notices

mutate-%: $(INSTALLED)
	$(PYTHON) tests/mutation/mutate.py $* $(MUTATE)
