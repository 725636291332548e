"""`rsistore.Experiment`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from rsistore.api import sources
from rsistore.api.arguments import (
    Harness,
    PathLike,
    Run,
    Tasks,
    Verifier,
    as_harness_source,
    experiment_at,
    parse_arguments,
)
from rsistore.api.folder import set_up
from rsistore.api.proposing import FunctionProposer, Propose
from rsistore.audit.verify import Verification, verify
from rsistore.campaign import judge, run
from rsistore.campaign.claims import claim_of
from rsistore.campaign.compare import warn_if_nothing_ran
from rsistore.campaign.harness_sources import files_of
from rsistore.campaign.holdout import attempt
from rsistore.campaign.holdout.freeze import freeze
from rsistore.campaign.planning.forecast import Forecast, forecast
from rsistore.campaign.planning.start import start
from rsistore.campaign.regrade import RegradeResult, regrade
from rsistore.campaign.search.loop import loop
from rsistore.campaign.task_selection import TaskSelection
from rsistore.config.loader import find_root
from rsistore.errors import BadInput, Refused
from rsistore.experiment import assembly
from rsistore.experiment.results import HoldoutReport, Judgement, LoopResult, RunResult
from rsistore.ledger.keys import own_keys
from rsistore.ledger.revisions import resolve_commit, tree_of
from rsistore.queries.browsing.lost_tasks import with_commands_for, with_lost_tasks
from rsistore.queries.holdout import holdout_report
from rsistore.queries.verdicts import judgement_of
from rsistore.records.claims import Claim
from rsistore.records.plans import JUDGE
from rsistore.records.trials import Decision
from rsistore.rules import protocol
from rsistore.rules.state import Campaign
from rsistore.store.scratch import scratch_folder
from rsistore.trials.functions.executor import Functions
from rsistore.trials.functions.marks import HARNESS_ITSELF


class Experiment:
    """A campaign: judge candidates, then open the holdout once. `rsis -C FOLDER …` reads the same folder.

    Made again with the same arguments, it carries on where it was. The first `judge` or `loop` pins the
    plan; after that only the budget and the proposer may change.

    Args:
        folder: A new or empty folder, or one that this class wrote.
        baseline: A dict of prompts, a folder, or a function `(trial) -> answer`.
        tasks, run, verifier, settings, jobs: As for `compare`.
    """

    _tried: tuple[str, ...] = ()  # the commits that `run` was given, the latest first

    def __init__(
        self,
        folder: PathLike,
        baseline: Harness,
        *,
        tasks: Tasks,
        run: Run | None = None,
        verifier: Verifier = "exact",
        settings: Mapping[str, Any] | None = None,
        jobs: int = 1,
    ) -> None:
        parsed = parse_arguments(baseline, tasks, run, verifier, settings, Path(folder))
        self._functions = parsed.functions
        self._inner = experiment_at(Path(folder), jobs, self._functions)
        with scratch_folder() as scratch:
            set_up(
                self._inner,
                parsed,
                as_harness_source(baseline, "baseline", self._functions, scratch, self._inner.root),
            )

    @classmethod
    def open(cls, folder: PathLike = ".", *, jobs: int = 1) -> Self:
        """The experiment that the rsis.toml in or above `folder` describes."""
        self = cls.__new__(cls)
        self._functions, self._inner = Functions(), experiment_at(find_root(Path(folder)), jobs, None)
        return self

    def __repr__(self) -> str:
        return f"<rsistore.Experiment in {self._inner.root}>"

    def plan(self) -> Forecast:
        """The splits, the cost and the smallest gain that can be shown. It runs no trial."""
        return forecast(self._inner)

    def run(
        self,
        harness: Harness | None = None,
        *,
        failed: bool = False,
        suite: str | Iterable[str] = (),
        task: str | Iterable[str] = (),
    ) -> RunResult:
        """Scores, outputs and feedback on train, of `harness` or the best so far. It decides nothing.

        Args:
            failed: Only the tasks that scored below full marks when they last ran.
            suite, task: Only these, by name. A mean is then no score of the harness, unless `left_out` is 0.
        """
        commit = self._best() if harness is None else self._commit(harness, "tried on train")
        sources.check_unchanged(self._inner, self._functions, [commit])
        suites, tasks = (
            [names] if isinstance(names, str) else list(map(str, names)) for names in (suite, task)
        )
        ran = run.run(self._inner, commit, TaskSelection(failed, suites, tasks, self._tried))
        self._tried = (commit, *self._tried)
        return ran

    def regrade(self, harness: Harness | None = None) -> RegradeResult:
        """The stored outputs of `harness` or the best so far, under the verifier as it is now."""
        commit = self._best() if harness is None else self._commit(harness, "tried on train")
        return regrade(self._inner, commit)

    def judge(
        self,
        candidate: Harness,
        hypothesis: str = "candidate",
        *,
        no_worse: bool = False,
        margin: float | None = None,
        suite: str | None = None,
        accept: str | None = None,
    ) -> Judgement:
        """Compare with the best so far, which a "keep" replaces.

        The same candidate with the same hypothesis gets its recorded verdict, whatever was kept since.

        Args:
            no_worse: Ask instead whether it is less than `margin` (0.1) below the last one kept for a gain.
            suite: Ask whether it is better on this suite, and harms no other.
            accept: Keep it with no test, for this reason. Every report says so.
        """
        claim = claim_of(no_worse, margin, suite, accept)
        campaign, commit = self._started(), self._commit(candidate, hypothesis)
        if (judged := self._recorded(commit, campaign, claim)) is None:
            sources.check_unchanged(self._inner, self._functions, [campaign.baseline, campaign.last_kept])
            judged = judge.judge(self._inner, commit, claim)
            warn_if_nothing_ran(self._inner, judged, "`run` shows each trial")
        sources.warn_of_uncovered(self._inner, self._functions, judged)
        return with_commands_for(str(self._inner.root), judged)

    def loop(self, propose: Propose | None = None, *, rounds: int | None = None) -> LoopResult:
        """Propose and judge, until the campaign has had `rounds` in all: ten, or its protocol's own.

        `propose(prompts, briefing)` returns the prompts that it changes, those and a hypothesis, or None
        to stop. Without it, the proposer is the one that the settings name.
        """
        config = self._inner.config()
        if config.harness.run == HARNESS_ITSELF:
            hint = "give the baseline as a dict of prompts, and the function as `run`"
            raise BadInput("usage", "a proposer cannot edit a function", hint)
        if not (propose or config.proposer):
            raise BadInput("usage", "there is no proposer", "pass a function, or name one in the settings")
        has_model = bool(config.model or (config.proposer and config.proposer.model))
        proposer = FunctionProposer(propose, has_model=has_model) if propose else None
        self._started()
        sources.check_unchanged(self._inner, self._functions, [])
        return loop(self._inner, rounds, proposer)

    def holdout(self) -> HoldoutReport:
        """End the search, and run the baseline and the best so far on the sealed tasks. This spends them.

        Called again, it finishes an attempt that was interrupted, or gives the recorded result.
        """
        with self._inner.reading() as history:
            campaign = protocol.started(history.state)
            if campaign.holdout_decision:
                return holdout_report(history, campaign.holdout_decision)
        if not campaign.keeps and not campaign.frozen_candidate:
            hint = "judge other candidates; to spend it all the same, run `rsis freeze` in the folder first"
            raise Refused("nothing_kept", "nothing was kept, so the holdout has no gain to measure", hint)
        sources.check_unchanged(self._inner, self._functions, [campaign.baseline, campaign.last_kept])
        freeze(self._inner)
        return attempt.holdout(self._inner, resume=campaign.holdout_consumed is not None)

    def files(self, rev: str | None = None) -> dict[str, str]:
        """A harness's prompts or files, as text: by default the best so far, or what the holdout selected."""
        rev = rev or self._best()
        with self._inner.reading() as history:
            files = tree_of(history, resolve_commit(history, rev)).files
            return {
                name: history.store.read(file.blob).decode(errors="replace") for name, file in files.items()
            }

    def verify(self) -> Verification:
        """Recompute every hash, signature and verdict. Damage is reported in the result, not raised."""
        return verify(self._inner.folder, self._inner.home, own_keys(self._inner.home))

    def _recorded(self, commit: str, campaign: Campaign, claim: Claim | None) -> Judgement | None:
        with self._inner.reading() as history:
            for decision_id in history.state.judged.below(f"{commit}/"):
                question = history.asked(history.store.get(decision_id, Decision).question).question
                if (question.campaign, question.stage, question.claim or None) == (
                    campaign.number,
                    JUDGE,
                    claim,
                ):
                    return with_lost_tasks(
                        history, replace(judgement_of(history, decision_id), recorded=True)
                    )
        return None

    def _campaign(self) -> Campaign | None:
        with self._inner.reading() as history:
            return history.state.summary.campaign

    def _best(self) -> str:
        with self._inner.reading() as history:
            return resolve_commit(history, "selected" if history.state.summary.campaign else "HEAD")

    def _started(self) -> Campaign:
        if self._campaign() is None:
            sources.check_unchanged(self._inner, self._functions, [])
            # As for a later campaign, tasks that the witness knows are kept out of the holdout.
            for warning in start(self._inner, new=True, rev="HEAD").warnings:
                self._inner.observer.warn(warning)
        campaign = self._campaign()
        assert campaign
        return campaign

    def _commit(self, harness: Harness, message: str) -> str:
        config = self._inner.config()
        if callable(harness) != (config.harness.run == HARNESS_ITSELF):
            message = "a function and a dict or folder cannot be compared"
            raise BadInput("usage", message, "give a harness of the same kind as the baseline")
        with scratch_folder() as scratch:
            harness_source = as_harness_source(
                harness, "candidate", self._functions, scratch, self._inner.root
            )
            with self._inner.writing() as ledger:
                [files] = files_of([harness_source], self._inner, config, self._inner.root, history=ledger)
                secrets = self._inner.secrets(config)
                return assembly.commit_files(ledger, files, message, secrets, moves_head=False)
