"""`rsis init --from`: an experiment that can run, made from the evidence of another."""
