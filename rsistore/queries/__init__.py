"""What the ledger says, for commands, reports and exports alike. Nothing here writes."""
