"""From a campaign to a question, a task and a trial. None of these takes a pass over the ledger."""
