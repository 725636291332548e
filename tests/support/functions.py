"""A harness that is a function, and knows the numbers below `prompts["knows"]`."""

TASKS = [{"input": f"{n} apples", "target": n} for n in range(100, 180)]
POOR, GOOD = {"knows": "0"}, {"knows": "999"}
QUICK = {"holdout": {"repeats": 1}}


def count(prompts, trial):
    number = int(trial.input.split()[0])
    return number if number < int(prompts["knows"]) else "no"


def receipts(project, store):
    from rsistore.ledger.reader import reading
    from rsistore.records.trials import Decision, Receipt

    with reading(project.root / store / ".rsis") as history:
        get = history.store.get
        decisions = [get(dated.id, Decision) for dated in history.state.decisions_of(1)]
        return [get(receipt, Receipt) for decision in decisions for receipt in decision.receipts]
