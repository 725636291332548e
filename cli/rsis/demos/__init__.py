"""The experiment behind `rsis demo`. Its harness computes its answers, so no outcome is fixed here."""
