"""All that a report says about a campaign, whichever form it takes."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from rsistore.audit.verify import Verification
from rsistore.experiment.results import HoldoutReport
from rsistore.ledger.reader import History
from rsistore.queries.holdout import caveats_of, holdout_report
from rsistore.queries.timeline import Timeline, tokens_of, usd_of
from rsistore.queries.wording import count, dollars, joined, value_text
from rsistore.records.base import short
from rsistore.records.plans import Plan
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Isolation
from rsistore.reports.text.captions import fallback_text
from rsistore.rules.state import Campaign, Spent

_WITNESS = {
    "matched": "It matches this history.",
    "absent": "It has not seen this store, so a cut-off ending would not show.",
    "behind": "It saw a later head than this store has.",
    "forked": "It saw another history.",
}


class Headline(NamedTuple):
    """`finding` is gain, inconclusive, loss, pending or damaged. The sentence holds no stored text."""

    finding: str
    sentence: str


class CampaignContent:
    """What the report and the viewer both say. None of it takes a pass over the ledger."""

    def __init__(self, history: History, campaign: Campaign) -> None:
        self.history, self.campaign = history, campaign
        self.plan = history.store.get(campaign.plan, Plan)

    @cached_property
    def holdout(self) -> HoldoutReport | None:
        decision = self.campaign.holdout_decision
        return holdout_report(self.history, decision) if decision else None

    @property
    def holdout_tasks(self) -> str:
        """What the holdout's tasks may be called."""
        if not self.plan.holdout.reuse:
            return "sealed tasks"
        return f"reused tasks (look {self.campaign.look})" if self.campaign.look else "reused tasks"

    @property
    def headline(self) -> Headline:
        report, tasks = self.holdout, self.holdout_tasks
        if not self.plan.has_holdout:
            return Headline("pending", f"{self.kept_text.capitalize()}. This campaign has no holdout.")
        if not report:
            state = "is unfinished" if self.campaign.holdout_consumed else "has not been opened"
            return Headline("pending", f"No final result yet: {self.kept_text}, and the holdout {state}.")
        if report.candidate == report.baseline:
            return Headline("inconclusive", "No edit was kept, so the baseline stands.")
        if report.selected == report.baseline:
            cause = fallback_text(report.reason)
            return Headline("loss", f"The baseline stands: on {tasks}, {cause}.")
        if not report.gained:
            return Headline("inconclusive", f"The edits were kept, but {tasks} show no clear gain.")
        gains = [lift for lift in report.suites.values() if lift.finding == "gain"]
        if len(report.suites) > 1:
            return Headline(
                "gain", f"The gain holds on {tasks} in {len(gains)} of {len(report.suites)} suites."
            )
        for values in report.values.values():
            change = f"from {value_text(values.incumbent)} to {value_text(values.candidate)}"
            return Headline("gain", f"The gain holds on {tasks}: the mean went {change}.")
        rise = f"from {gains[0].baseline:.2f} to {gains[0].candidate:.2f}"
        return Headline("gain", f"The gain holds on {tasks}: the score rose {rise}.")

    @property
    def kept_text(self) -> str:
        kept = len(self.campaign.keeps)
        return f"the search kept {count(kept, 'edit')}" if kept else "no edit has been kept"

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before believing the headline."""
        report, reuse = self.holdout, self.plan.holdout.reuse
        cautions = [
            self.history.state.summary.accepted_rollbacks and "This store was once rolled back.",
            reuse and f"The plan reuses holdout tasks, so the holdout may flatter. Its reason: {reuse}",
            report
            and report.unscored
            and f"{count(report.unscored, 'holdout trial')} left nothing to grade.",
        ]
        cautions += [f"{text[0].upper()}{text[1:]}." for text in caveats_of(self.history, self.campaign)]
        return [caution for caution in cautions if isinstance(caution, str) and caution]

    def name_of(self, commit: str) -> str:
        """H0, H1… for a commit that was kept, and otherwise its short id."""
        checkpoints = self.campaign.checkpoints
        return f"H{checkpoints.index(commit)}" if commit in checkpoints else short(commit)

    def subject_of(self, commit: str | None) -> str:
        subject = self.history.store.get(commit, Commit).subject if commit else "no candidate"
        return subject if len(subject) <= 200 else subject[:199] + "…"


class ReportContent(CampaignContent):
    """Whoever leaves something out of the report says so in `left_out`."""

    def __init__(self, title: str, history: History, timeline: Timeline, verification: Verification) -> None:
        assert timeline.campaign
        super().__init__(history, timeline.campaign)
        self.title, self.timeline, self.verification = title, timeline, verification
        self.left_out: list[str] = []

    @property
    def headline(self) -> Headline:
        if not self.verification.intact:
            return Headline("damaged", "The evidence is damaged, so this report shows no result.")
        return super().headline

    @property
    def kept_text(self) -> str:
        kept, rounds = len(self.campaign.keeps), len(self.timeline.rounds)
        return f"{count(rounds, 'round')} kept {count(kept, 'edit')}" if rounds else "no edit was judged"

    @property
    def cautions(self) -> list[str]:
        found = self.verification
        cautions = [
            not found.trusted and "The ledger is signed by a key that this report's maker does not trust.",
            found.witness in ("behind", "forked") and f"The witness disagrees. {self.witness_text}",
        ]
        return [*(caution for caution in cautions if isinstance(caution, str)), *super().cautions]

    @property
    def witness_text(self) -> str:
        return _WITNESS[self.verification.witness]

    @property
    def isolations(self) -> list[str]:
        """A sentence for each way in which code was kept from the host, going by the receipts."""
        trials = Counter(receipt.isolation for receipt in self.timeline.receipts.values())
        proposers = Counter(one.isolation for one in self.timeline.proposals if one.isolation)
        return [
            f"{count(number, thing)} {_isolation_text(isolation)}"
            for thing, counted in (("trial", trials), ("proposal", proposers))
            for isolation, number in counted.most_common(20)
        ]


def spent_text(spent: Spent) -> str:
    usd, tokens = usd_of(spent), tokens_of(spent)
    return joined(
        count(spent.trials, "trial"),
        count(tokens, "token") if tokens else None,
        dollars(usd) if usd else None,
    )


def _isolation_text(isolation: Isolation) -> str:
    if isolation.confined:
        network = "no network" if isolation.network == "none" else "the network open"
        text = f"ran confined in the {isolation.sandbox} sandbox, with {network}."
    else:
        text = (
            f"ran in the {isolation.sandbox} sandbox, which confines nothing: "
            "code in it could read the task files and the signing key."
        )
    return f"{text} Caveat: {isolation.caveat}" if isolation.caveat else text
