"""Task counts, costs and budgets."""

from collections.abc import Iterator, Mapping

from rsis.text import Line, table
from rsistore.experiment.results import CostEstimate, Limits, Spending, SplitCounts
from rsistore.queries.wording import count, dollars, duration, joined


def split_lines(suites: Mapping[str, SplitCounts]) -> Iterator[Line]:
    rows = ([name, f"{n.train:,}", f"{n.validation:,}", f"{n.holdout:,}"] for name, n in suites.items())
    return table(["suite", ">train", ">validation", ">holdout"], rows)


def cost_text(cost: CostEstimate) -> str:
    return joined(
        count(cost.trials, "trial"),
        dollars(cost.usd) if cost.usd else None,
        count(cost.tokens, "token") if cost.tokens else None,
        duration(cost.seconds) if cost.seconds else None,
    )


def spending_text(spent: Spending) -> str:
    unsettled = spent.unsettled_calls
    return joined(
        count(spent.trials, "trial"),
        dollars(spent.usd) if spent.usd else None,
        count(spent.tokens, "token") if spent.tokens else None,
        "price unknown" if spent.tokens and spent.usd is None else None,
        duration(spent.hours * 3600) if spent.hours else None,
        f"{count(unsettled, 'call')} of unknown usage counted at the worst case" if unsettled else None,
    )


def limits_text(left: Limits) -> str:
    return joined(
        count(left.trials, "trial") if left.trials is not None else None,
        dollars(left.usd) if left.usd is not None else None,
        count(left.tokens, "token") if left.tokens is not None else None,
        duration(left.hours * 3600) if left.hours is not None else None,
    )
