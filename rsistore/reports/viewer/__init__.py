"""`rsis ui`: the store as pages that follow a running command."""
