"""The optional checks that run a candidate before a comparison: the user's command, and a smoke trial."""

import threading
from contextlib import closing

from rsistore.campaign.execution.session import Session
from rsistore.campaign.search import briefing
from rsistore.campaign.search.proposer_tools import watched
from rsistore.errors import Stopped
from rsistore.gates.sweep import Sweep
from rsistore.queries.rejected import Rejection
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Commit
from rsistore.sandboxes.base import Command, Exit
from rsistore.store.scratch import scratch_folder
from rsistore.trials.blame import outside_cause
from rsistore.trials.executor import TrialExecutor
from rsistore.trials.harness_copies import SetupFailed

_LOG_CHARACTERS = 2000


def precheck(session: Session, commit: str, settings: ProposerSettings) -> Rejection | None:
    # A set-up that the edit broke would otherwise count as an outage, and stop the loop.
    if settings.check or session.plan.harness.setup:
        what, ended = _check(session, commit, settings)
        if ended.ending != "exited":
            log = (ended.stdout + ended.stderr).decode(errors="replace")
            return Rejection("discard", "check_failed", _failure(what, ended.ending, log))
    if settings.smoke:
        (lesson,) = briefing.lessons(session, commit, Sweep(limit=1))
        if lesson.ending != "exited" or lesson.reward is None:
            detail = _failure(f"train task {lesson.task}", lesson.ending, lesson.stderr or lesson.feedback)
            return Rejection("discard", "smoke_failed", detail)
    return None


def _failure(what: str, ending: str, log: str) -> str:
    how = {"timeout": "timed out", "output_limit": "printed too much"}.get(ending, "failed")
    return f"{what} {how}: {log.strip()[-_LOG_CHARACTERS:]}".removesuffix(": ")


def _check(session: Session, commit: str, settings: ProposerSettings) -> tuple[str, Exit]:
    tree, stop = session.ledger.store.get(commit, Commit).tree, threading.Event()
    session.experiment.observer.activity("checking the candidate")
    with (
        scratch_folder("rsis-check-") as folder,
        closing(TrialExecutor(session.context)) as executor,
        watched(session, stop.set),
    ):
        run, timeout, env = settings.check or "true", float(settings.timeout), session.context.passed
        with session.machine.watching() as conditions:
            try:
                with executor.copies.laid_out(tree, folder, stop) as (readable, base):
                    command = Command(run, folder, timeout, env=env, readable=readable, base=base)
                    what, ended = "`proposer.check`", executor.sandbox.execute(command, stop)
            except SetupFailed as failed:
                what, ended = "`harness.setup`", failed.ended
            finally:
                session.experiment.observer.progress(None)
        if cause := outside_cause(ended, conditions):
            raise Stopped("infra", f"{what} could not run: {cause}", "mend that, and run the command again")
    return what, ended
