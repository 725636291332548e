# What the tests of the report and the viewer in a browser need.
SLOW_NEEDS += browser

.PHONY: browser report-picture viewer-picture bench-viewer

browser: ## Install Debian's Chromium, and the report's first choice of font
	@command -v chromium >/dev/null || { apt-get update -qq; apt-get install -y -qq chromium fonts-inter >/dev/null; }

report-picture: $(INSTALLED) browser ## Draw docs/pictures/report.png from the demo's report
	PYTHONPATH=tests $(PYTHON) -m support.browser report docs/pictures/report.png

viewer-picture: $(INSTALLED) browser ## Draw docs/pictures/viewer.png from a scripted agent's campaign
	PYTHONPATH=tests $(PYTHON) -m support.browser viewer docs/pictures/viewer.png

bench-viewer: $(INSTALLED) browser ## Measure the viewer at 1,000 and 100,000 trials, and beside a running judge
	PYTHONPATH=tests $(PYTHON) -m benchmarks.viewer
