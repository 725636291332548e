"""From the analyses that a user asks for to the arms of the holdout's attempt."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from msgspec.structs import replace

from rsistore.campaign.execution.session import Session
from rsistore.campaign.holdout import hybrids, transfer
from rsistore.campaign.holdout.costs import attribution_forecast
from rsistore.campaign.planning.planner import LivePlan
from rsistore.errors import BadInput
from rsistore.experiment.handle import Experiment, names_of
from rsistore.gates.registry import pinned_policy
from rsistore.ledger.writer import Ledger
from rsistore.queries.analyses import evolved_on
from rsistore.records.analyses import Analyses, Hybrid, Source
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Arm
from rsistore.rules import protocol
from rsistore.rules.analyses import finalists_among, scored_points


@dataclass(frozen=True)
class WantedAnalyses:
    """None leaves it to the protocol. `modules` has each one's gitignore patterns."""

    checkpoints: bool | None = None
    finalists: bool | None = None
    attribution: bool = False
    modules: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sources: Sequence[Experiment] = ()
    control: bool = False


class Declaration:
    """Harnesses with the same tree share an arm."""

    def __init__(self, experiment: Experiment, ledger: Ledger, live: LivePlan) -> None:
        self._experiment, self._ledger, self._live = experiment, ledger, live
        self._campaign = protocol.started(ledger.state)
        self.arms = list(protocol.holdout_arms(self._campaign, ledger.store))

    def make(self, wanted: WantedAnalyses) -> Analyses:
        """All that can be refused is checked before anything is stored."""
        ledger, plan, usual = self._ledger, self._live.plan, pinned_policy(self._live.plan).usual_analyses
        analyses = Analyses(control_trials=self._control_trials() if wanted.control else 0)
        modules = self._modules(wanted) if wanted.attribution or wanted.modules else {}
        by_default = wanted.checkpoints is None and "checkpoints" in usual
        if (wanted.checkpoints or by_default) and self._campaign.keeps:
            analyses = replace(analyses, checkpoints=tuple(map(self._arm, self._campaign.checkpoints)))
        if wanted.finalists or (wanted.finalists is None and "finalists" in usual):
            analyses = replace(analyses, finalists=self._finalists(required=bool(wanted.finalists)))
        with ExitStack() as stack:
            names = names_of([self._experiment, *wanted.sources])[1:]
            sources = [
                transfer.transfer_source(name, stack.enter_context(source.reading()), ledger, plan)
                for name, source in dict(zip(names, wanted.sources, strict=True)).items()
            ]
            analyses = replace(analyses, sources=tuple(map(self._source, sources)))
        if modules:
            self._experiment.observer.warn(attribution_forecast(plan, modules, ledger.state.summary.spent))
            with Session(self._experiment, ledger, self._live) as session:
                made = hybrids.hybrids_of(session, modules)
            listed = (Hybrid(names, self._arm(commit) if commit else None) for names, commit in made.items())
            analyses = replace(analyses, modules=modules, hybrids=tuple(listed))
        return analyses

    def _arm(self, commit: str) -> int:
        tree = self._ledger.store.get(commit, Commit).tree
        if all(arm.tree != tree for arm in self.arms):
            self.arms.append(Arm(commit, tree))
        return [arm.tree for arm in self.arms].index(tree)

    def _control_trials(self) -> int:
        if self._live.plan.harness.deterministic:
            message = "the harness is deterministic, so more attempts of H0 would repeat the first"
            raise BadInput("usage", message, "leave out --control: H0 once is the control")
        if self._live.plan.has_pairwise_judge:
            raise BadInput("usage", "a pairwise judge gives H0 no score of its own", "leave out --control")
        if any(suite.goal for suite in self._live.plan.suites.values()):
            raise BadInput("usage", "a suite with a `goal` has no H0 control", "leave out --control")
        if not (trials := self._ledger.state.summary.spent.trials):
            raise BadInput(
                "usage", "the search ran no trial, so H0 has no budget to match", "leave out --control"
            )
        return trials

    def _modules(self, wanted: WantedAnalyses) -> hybrids.Modules:
        if not (modules := hybrids.changed_modules(self._ledger, wanted.modules)):
            message = "nothing was kept, so there is no gain to attribute"
            raise BadInput("usage", message, "leave out --attribution and --module")
        if not self._live.plan.tasks("train"):
            message = "a hybrid is first tried on train, and no task is in that split"
            raise BadInput("tasks", message, "leave out --attribution and --module")
        return modules

    def _finalists(self, *, required: bool) -> tuple[int, ...]:
        points = scored_points(self._ledger.state, self._campaign, self._ledger.store)
        if required and not points:
            message = "no harness of this campaign has a place on a frontier"
            raise BadInput("usage", message, 'finalists need `policy = "frontier"`; try --checkpoints')
        finalists = finalists_among(points)
        return tuple(self._arm(point.arm.commit) for point in finalists) if len(finalists) > 1 else ()

    def _source(self, transfer_source: transfer.TransferSource) -> Source:
        secrets, summary = self._experiment.secrets(self._live.config), transfer_source.history.state.summary

        def arm(commit: str, what: str) -> int:
            tree, trees = (
                transfer_source.history.store.get(commit, Commit).tree,
                [arm.tree for arm in self.arms],
            )
            if tree in trees:
                return trees.index(tree)
            return self._arm(transfer.borrow(self._ledger, transfer_source, commit, what, secrets))

        arms = (
            arm(transfer_source.campaign.baseline, "H0"),
            arm(transfer_source.campaign.last_kept, "the frozen candidate"),
        )
        return Source(
            transfer_source.name,
            summary.store or "",
            summary.tip or "",
            evolved_on(transfer_source.plan),
            *arms,
        )
