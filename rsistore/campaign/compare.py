"""Two harnesses and no set-up: each comparison gets an experiment of its own, named by what it compares."""

import os
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec import structs
from msgspec.structs import replace

from rsistore.campaign.claims import claim_under
from rsistore.campaign.harness_sources import HarnessSource, files_of
from rsistore.campaign.judge import answer_on_last_kept, judge
from rsistore.campaign.planning.agent import home_warnings
from rsistore.campaign.planning.drafting import next_draft
from rsistore.campaign.planning.forecast import FEW_TASKS
from rsistore.campaign.planning.other_holdouts import sealed_elsewhere
from rsistore.campaign.planning.planner import Planner, policy_of
from rsistore.campaign.planning.scoring import scoring_warnings
from rsistore.campaign.planning.start import amend
from rsistore.config.keys import CONFIG_FILE, DEFAULT_SPLIT, Config, SplitConfig
from rsistore.config.unused import unused_settings
from rsistore.config.variables import passed_variables
from rsistore.errors import BadInput, Refused, Stopped, last_line
from rsistore.experiment import assembly, budget, work_folder
from rsistore.experiment.handle import Experiment
from rsistore.experiment.results import Judgement
from rsistore.gates.registry import FORMER_DEFAULT_POLICY
from rsistore.ledger.writer import Ledger
from rsistore.records import events
from rsistore.records.base import digest, encode, record_id
from rsistore.records.claims import Claim
from rsistore.records.plans import HOLDOUT, JUDGE, RUN, Plan
from rsistore.records.settings import Split
from rsistore.records.trials import Decision, Receipt
from rsistore.store.folders import Found
from rsistore.store.objects import PACK
from rsistore.store.snapshots import hash_tree

DEFAULT_STORE = ".rsis-compare"

# The sealed share is that of the default split, so a later campaign on the same tasks still has a holdout.
_SEALING = SplitConfig(validation=Decimal("0.7"), holdout=DEFAULT_SPLIT.holdout)
_ALL = SplitConfig(validation=Decimal(1))


class Comparison(Judgement, frozen=True, kw_only=True):
    """A judgement, and the experiment folder that holds its evidence."""

    store: str
    compared_tasks: int  # that pairs are drawn from
    sealed_tasks: int


def with_split(config: Config, *, all_tasks: bool) -> Config:
    """Nothing is trained here, so unless the user chose a split, all that is not sealed is validation."""
    split = _ALL if all_tasks else _SEALING
    suites = {
        name: structs.replace(suite, split=split) if suite.split == DEFAULT_SPLIT else suite
        for name, suite in config.suites.items()
    }
    return structs.replace(config, suites=suites)


def compare_sources(
    caller: Experiment,
    config: Config,
    sources: list[HarnessSource],
    stores: Path,
    claim: Claim | None = None,
    *,
    close_failed: bool = False,
) -> Comparison:
    """The paths of `config` start at `caller.root`. `sources` are the incumbent and the candidate."""
    files = files_of(sources, caller, config, stores.resolve())
    budget.terms_of(config)
    for warning in unused_settings(config):
        caller.observer.warn(warning)
    sealed = _tasks_to_spare(caller, config, planner := Planner(caller, config))
    plan = planner.draft(None, earlier=sealed).plan
    _check_plan(plan)
    claim_under(plan, claim)
    root = _folder(stores.resolve(), config, plan, [record_id(hash_tree(one)) for one in files])
    experiment, earlier = _experiment_for(replace(caller, root=root, saves_for_holdout=False), claim)
    text = assembly.config_text(config, caller.root, experiment.root)
    caller.secrets(config).guard("the settings")(text.encode())
    if config.harness.env:
        passed_variables(caller.root, config.harness, caller.environ)
    assembly.write_files(experiment.root, {".gitignore": b"*\n", CONFIG_FILE: text.encode()})
    candidate, plan = _begin(experiment, sources, files, sealed)
    about: dict[str, Any] = {
        "store": os.path.relpath(experiment.root) if not stores.is_absolute() else str(experiment.root),
        "compared_tasks": len(plan.tasks(*plan.stages[JUDGE].splits)),
        "sealed_tasks": len(plan.tasks("holdout")),
    }

    def comparison(judged: Judgement) -> Comparison:
        return Comparison(**structs.asdict(replace(judged, questions=earlier + judged.questions)), **about)

    try:
        judged = judge(experiment, candidate, claim, close_failed=close_failed)
    except Stopped as stopped:
        if isinstance(stopped.partial, Judgement):
            stopped.partial = comparison(stopped.partial)
        if stopped.kind == "budget":
            stopped.hint = "give a higher budget, and compare again; finished trials are kept"
        raise
    warn_if_nothing_ran(experiment, judged, f"to try again unchanged, delete {about['store']}")
    return comparison(judged)


def _folder(stores: Path, config: Config, plan: Plan, trees: list[str]) -> Path:
    """One that was begun under the former default policy stands, or the new one would be a second look."""
    former = policy_of(config, FORMER_DEFAULT_POLICY)
    stages = {name: plan.stages[name] for name in (RUN, HOLDOUT)} | former.stages()
    plans = replace(plan, stages=stages, protocol=former.name), plan
    earlier, own = (stores / digest(record_id(one), trees)[:12] for one in plans)
    return earlier if earlier.exists() and not own.exists() else own


def _experiment_for(first: Experiment, claim: Claim | None) -> tuple[Experiment, int]:
    """Where to ask the question, and how many were asked elsewhere.

    After a KEEP, A is no longer the incumbent in its folder, so a further question goes in the next one.
    """
    experiment, earlier, number = first, 0, 1
    while (experiment.folder / PACK).is_file():
        with experiment.reading() as history:
            summary = history.state.summary
            if not (summary.campaign and summary.campaign.keeps) or answer_on_last_kept(history, claim):
                break
        earlier, number = earlier + summary.asked[JUDGE], number + 1
        experiment = replace(first, root=first.root.with_name(f"{first.root.name}-{number}"))
    return experiment, earlier


def _tasks_to_spare(caller: Experiment, config: Config, planner: Planner) -> dict[str, Split]:
    """Those that an open campaign seals stay sealed here too."""
    if not (elsewhere := sealed_elsewhere(caller, config, planner.fingerprints)):
        return {}
    sealed: dict[str, Split] = dict.fromkeys(elsewhere, "holdout")
    usual = planner.draft(None).plan.fingerprints("train", "validation") & elsewhere.keys()
    if named := planner.draft(None, earlier=sealed).plan.fingerprints("train", "validation") & usual:
        message = f"{len(named):,} of the tasks to compare on are sealed in {elsewhere[min(named)]}"
        raise Refused("sealed", message, "leave them out, or open that holdout first")
    if usual:
        caller.observer.warn(f"{len(usual):,} tasks are left out: they are sealed in {elsewhere[min(usual)]}")
    return sealed


def _check_plan(plan: Plan) -> None:
    for split in plan.stages[JUDGE].splits:
        if not plan.tasks(split):
            hint = f"mark some rows as {split}, or leave out their `split`"
            raise BadInput("tasks", f"no task is in the {split} split", hint)


def _begin(
    experiment: Experiment,
    sources: list[HarnessSource],
    files: list[dict[str, Found]],
    sealed: dict[str, Split],
) -> tuple[str, Plan]:
    """Whatever is left to do of: commit A, start from it, commit B. Returns B's commit."""
    secrets = experiment.secrets(experiment.config())

    def commit(ledger: Ledger, arm: int) -> str:
        name, revision = sources[arm].name, sources[arm].git_revision
        return assembly.commit_files(
            ledger, files[arm], name, secrets, git_revision=revision, moves_head=True
        )

    with experiment.writing(create=True) as ledger:
        if not (resumed := ledger.state.summary.campaign is not None):
            baseline = commit(ledger, 0)
            draft = next_draft(experiment, ledger, baseline, new=True, fixed=sealed)
            terms = budget.terms_of(draft.config)
            secrets.guard("the settings")(encode(terms))
            plan_id = draft.store_plan(ledger.store, secrets)
            ledger.append(events.Started(events.SignOff("last_kept", None, baseline, plan_id, None), terms))
            for warning in scoring_warnings(draft):
                experiment.observer.warn(warning)
        candidate, campaign = commit(ledger, 1), ledger.state.summary.campaign
        assert campaign
        plan = ledger.store.get(campaign.plan, Plan)
    for warning in () if resumed else home_warnings(draft.config.harness):
        experiment.observer.warn(warning)
    if resumed:
        amend(experiment, warns=False)
    elif (count := len(plan.fingerprints("validation"))) < FEW_TASKS:
        experiment.observer.warn(f"only {count} tasks are compared: a KEEP will say little about other tasks")
    work_folder.restore(experiment, candidate)
    return candidate, plan


def warn_if_nothing_ran(experiment: Experiment, judged: Judgement, advice: str) -> None:
    """A harness that fails every time is more often set up wrongly than bad."""
    if not judged.decision:
        return
    with experiment.reading() as history:
        store = history.store
        receipts = [store.get(listed, Receipt) for listed in store.get(judged.decision, Decision).receipts]
        for arm, who in enumerate(("the incumbent", "the candidate")):
            own = [receipt for receipt in receipts if receipt.slot.arm == arm]
            if own and all(receipt.ending != "exited" for receipt in own):
                cause = last_line(store.text(own[0].stderr))[:300] or own[0].ending
                experiment.observer.warn(f"every trial of {who} failed: {cause} ({advice})")
