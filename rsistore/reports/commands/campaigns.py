"""`rsis campaigns`: the campaigns of some experiments, side by side."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rsistore.experiment.findings import SuiteLift, Transfer
from rsistore.experiment.handle import Experiment, names_of
from rsistore.ledger.reader import History
from rsistore.queries.analyses import THIS_EXPERIMENT, reach_of
from rsistore.queries.holdout import caveats_of, holdout_report
from rsistore.queries.measures import Measures, measures_of
from rsistore.queries.timeline import Timeline, timelines, tokens_of, usd_of
from rsistore.records.base import digest
from rsistore.records.snapshots import Commit


class SuiteResult(SuiteLift, frozen=True):
    """Two results are on the same holdout tasks if they have the same `task_set`."""

    gain_per_round: float | None
    task_set: str


class CampaignRow(Struct, frozen=True):
    """`starting_harness` is H0's tree. `suites` has the candidate's lift, once the holdout has ended.

    `accept_rate` is the share of rounds that kept an edit. Cost includes the holdout, and null is unknown.
    """

    experiment: str
    campaign: int
    model: str | None
    starting_harness: str
    policy: str
    proposer: str | None
    rounds: int
    kept: int
    accept_rate: float | None
    trials: int
    tokens: int | None
    usd: float | None
    suites: dict[str, SuiteResult]
    candidate_selected: bool | None
    look: int | None
    caveats: list[str]
    measures: Measures


class Campaigns(Struct, frozen=True):
    """`transfer` joins the matrices that their holdouts measured."""

    campaigns: list[CampaignRow]
    transfer: list[Transfer]


def compare_campaigns(experiments: Sequence[Experiment]) -> Campaigns:
    rows: list[CampaignRow] = []
    matrix: dict[tuple[str, str], Transfer] = {}
    for name, experiment in dict(zip(names_of(experiments), experiments, strict=True)).items():
        with experiment.reading() as history:
            for timeline in (timeline for timeline in timelines(history) if timeline.campaign):
                rows.append(_row(name, history, timeline))
                for tree, measured in _transfers(name, history, timeline):
                    known = matrix.get((measured.store, tree), measured)
                    suites = measured.suites | known.suites
                    joined = replace(known, suites=suites, reach=reach_of(suites, known.evolved_on))
                    matrix[measured.store, tree] = joined
    return Campaigns(rows, list(matrix.values()))


def _transfers(name: str, history: History, timeline: Timeline) -> Iterator[tuple[str, Transfer]]:
    """Each with its candidate's tree, which is the same in every store."""
    for row in holdout_report(history, timeline.holdout.id).analyses.transfer if timeline.holdout else ():
        named = replace(row, source=name) if row.source == THIS_EXPERIMENT else row
        yield history.store.get(row.candidate, Commit).tree, named


def _row(name: str, history: History, timeline: Timeline) -> CampaignRow:
    campaign, plan, holdout = timeline.campaign, timeline.plan, timeline.holdout
    assert campaign and plan
    ended = [one for one in timeline.rounds if one.has_ended]
    rounds, kept = len(ended), sum(one.result == "keep" for one in ended)
    lifts = holdout_report(history, holdout.id).suites if holdout else {}
    suites = {
        suite: SuiteResult(
            *(lift.tasks, lift.baseline, lift.candidate, lift.lift, lift.interval, lift.finding),
            gain_per_round=lift.lift / rounds if rounds else None,
            task_set=digest(sorted({task.fingerprint for task in plan.suites[suite].holdout})),
        )
        for suite, lift in lifts.items()
    }
    proposers = {proposal.proposer for proposal in timeline.proposals}
    return CampaignRow(
        experiment=name,
        campaign=campaign.number,
        model=plan.model.name if plan.model else None,
        starting_harness=history.store.get(campaign.baseline, Commit).tree,
        policy=plan.protocol,
        proposer=", ".join(sorted(proposers)) or None,
        rounds=rounds,
        kept=kept,
        accept_rate=kept / rounds if rounds else None,
        trials=timeline.spent.trials,
        tokens=tokens_of(timeline.spent),
        usd=usd_of(timeline.spent),
        suites=suites,
        candidate_selected=campaign.selected != campaign.baseline if holdout else None,
        look=campaign.look or None,
        caveats=caveats_of(history, campaign),
        measures=measures_of(history, timeline),
    )
