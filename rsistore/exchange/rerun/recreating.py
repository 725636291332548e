"""From a bundle or a store to a new experiment. None of the evidence's code runs here."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import tomli_w
from msgspec import Struct

from rsistore.audit.covers import FRESH_COPY_HINT
from rsistore.audit.verify import verify
from rsistore.config.keys import CONFIG_FILE
from rsistore.config.loader import config_from
from rsistore.errors import UPGRADE_HINT, BadInput, Damaged
from rsistore.exchange.rerun.missing import Missing
from rsistore.exchange.rerun.new_folder import NewFolder
from rsistore.exchange.rerun.settings import PlanSettings
from rsistore.exchange.rerun.task_files import SuiteFiles
from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import own_keys
from rsistore.ledger.reader import History
from rsistore.ledger.writer import now_ms
from rsistore.queries.wording import count
from rsistore.records import events
from rsistore.records.base import short
from rsistore.records.claims import Accepted, BetterOn, NoWorse
from rsistore.records.plans import JUDGE, Plan
from rsistore.records.settings import SPLITS, HarnessSettings, Split
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Question
from rsistore.rules.claims import kept_questions
from rsistore.rules.state import Campaign
from rsistore.store.scratch import remove_folder

_HARNESS = HarnessSettings("").path


class Recreated(Struct, frozen=True):
    """`baseline` and `candidate` are commits of the new store, and `claim` is what was asked of them."""

    campaign: int
    baseline: str
    candidate: str | None
    claim: NoWorse | BetterOn | None
    suites: dict[str, dict[Split, int]]
    sandbox: str
    network: str | None
    signers: list[str]
    trusted: bool
    missing: list[Missing]


def recreate(
    evidence: Experiment, new: Experiment, number: int | None = None, signers: Collection[str] | None = None
) -> Recreated:
    """`number` is a campaign's, by default the latest. With `signers`, evidence of any other is refused."""
    if new.root.exists() and any(new.root.iterdir()):
        raise BadInput("file", f"{new.root} is not an empty folder", "give a new or empty one")
    new.observer.activity("verifying")
    found = verify(evidence.folder, new.home, own_keys(new.home) if signers is None else signers)
    if not found.intact or (signers is not None and not found.trusted):
        problem = found.problems[0]
        hint = "check the file given to `--signers`" if found.intact else FRESH_COPY_HINT
        raise Damaged(problem.kind, problem.message, UPGRADE_HINT if problem.kind == "format" else hint)
    with evidence.reading() as history:
        campaign = _campaign(history, number)
        plan = history.store.get(campaign.plan, Plan)
        commits, claim = _compared(history, campaign)
        new.observer.activity("writing the experiment")
        with _removed_on_failure(new.root):
            folder = NewFolder(new.root.resolve(), history.store)
            suites = _write_plan(folder, plan, campaign, new)
            baseline, *later = _copy_harnesses(folder, commits, new)
    return Recreated(
        campaign.number,
        baseline,
        later[-1] if later else None,
        claim,
        suites,
        plan.harness.sandbox,
        plan.harness.network,
        found.signers,
        found.trusted,
        folder.missing,
    )


def _campaign(history: History, number: int | None) -> Campaign:
    if not (latest := history.state.summary.campaign_number):
        hint = "its harness is all that it can give: `rsis restore HEAD --to DIR`, with `-C` to name it"
        raise BadInput("not_started", "no campaign was started there, so no plan is pinned", hint)
    if number and number > latest:
        raise BadInput("usage", f"it has {count(latest, 'campaign')}", "`rsis campaigns` lists them")
    return history.state.campaign_numbered(number or latest)


def _compared(history: History, campaign: Campaign) -> tuple[list[str], NoWorse | BetterOn | None]:
    """H0 and each harness that was kept, with `selected` last. If none was kept, the last that was judged."""
    store = history.store
    commits, questions = list(campaign.checkpoints), kept_questions(campaign, store)
    if campaign.selected not in (campaign.baseline, campaign.last_kept):
        commits.append(campaign.selected)
    if len(commits) == 1:
        asked = (store.get(one, Question) for one in reversed(history.state.questions_of(campaign.number)))
        questions = next(([one] for one in asked if one.stage == JUDGE and len(one.arms) > 1), [])
        commits += [one.arms[1].commit for one in questions]
    claims = {one.claim or None for one in questions}
    claim = claims.pop() if len(claims) == 1 else None
    return commits, None if isinstance(claim, Accepted) else claim


def _write_plan(
    folder: NewFolder, plan: Plan, campaign: Campaign, new: Experiment
) -> dict[str, dict[Split, int]]:
    splits = SPLITS if campaign.holdout_consumed else plan.open_splits()
    files = {name: SuiteFiles(folder, name, suite, splits) for name, suite in plan.suites.items()}
    sealed = [ref.name for suite in plan.suites.values() if not suite.seeds for ref in suite.holdout]
    if sealed and not campaign.holdout_consumed:
        message = f"the holdout of {count(len(sealed), 'task')} is sealed, and stays with the author"
        hint = "`judge` needs none; for `rsis holdout`, add your own to that split before `rsis start`"
        folder.missing.append(Missing("holdout", message, hint, sealed))
    reuse = (
        f"its author opened it, in plan {short(campaign.plan)}" if sealed and "holdout" in splits else None
    )
    try:
        settings = PlanSettings(plan, campaign.terms, folder, new.environ)
        tables = settings.tables({name: one.write() for name, one in files.items()}, reuse)
        config_from(tables, "its plan")
        text = tomli_w.dumps(tables, multiline_strings="\\r" not in repr(tables))
    except (ValueError, TypeError, RecursionError, msgspec.MsgspecError) as error:
        message = f"its plan cannot be written as {CONFIG_FILE}: {error}"
        raise Damaged("malformed", message, "ask the author for theirs") from error
    (folder.root / CONFIG_FILE).write_text(_header(campaign, folder.missing) + text, "utf-8")
    return {name: one.counts for name, one in files.items()}


def _header(campaign: Campaign, missing: list[Missing]) -> str:
    lines = [f"Written from plan {short(campaign.plan)}. Its commands and files are its author's: read them."]
    lines += [f"- {one.message}; {one.hint}" for one in missing]
    plain = ("".join(char if char.isprintable() else " " for char in line) for line in lines)
    return "".join(f"# {line}\n" for line in plain) + "\n"


def _copy_harnesses(folder: NewFolder, commits: list[str], new: Experiment) -> list[str]:
    """The first becomes HEAD and the work folder. Each of the others is a child of the one before."""
    source, copies = folder.source, list[str]()
    with new.writing(create=True) as ledger:
        for commit_id in commits:
            commit = source.get(commit_id, Commit)
            tree = folder.present(commit.tree, f"the harness {short(commit_id)}")
            for file in tree.files.values():
                ledger.store.copy_from(source, file.blob)
            message = f"{commit.message}\n\nA copy of {commit_id}."
            copy = ledger.store.put(Commit(ledger.store.put(tree), tuple(copies[-1:]), message, now_ms()))
            ledger.append(events.Committed(copy, moves_head=not copies))
            if not copies:
                folder.write(_HARNESS, tree)
            copies.append(copy)
    return copies


@contextmanager
def _removed_on_failure(root: Path) -> Iterator[None]:
    """`root` is new or empty."""
    was_there = root.exists()
    root.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for path in root.iterdir():
            remove_folder(path) if path.is_dir() else path.unlink()
        if not was_there:
            root.rmdir()
        raise
