# What the tests of the report in a browser need. See docs/reports.md.
SLOW_NEEDS += browser

.PHONY: browser report-picture

browser: ## Install Debian's Chromium, and the report's first choice of font
	@command -v chromium >/dev/null || { apt-get update -qq; apt-get install -y -qq chromium fonts-inter >/dev/null; }

report-picture: $(INSTALLED) browser ## Draw docs/report.png from the demo's report
	PYTHONPATH=tests $(PYTHON) -m support.browser docs/report.png
