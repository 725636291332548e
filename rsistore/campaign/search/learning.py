"""A candidate's learning phase. What it leaves in state/ becomes part of the tree that trials run."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rsistore.campaign.execution.session import Session
from rsistore.campaign.search.proposer_tools import blame_outage, watched
from rsistore.errors import BadInput, Stopped, last_line
from rsistore.proposers.base import Inadmissible
from rsistore.records.plans import Task
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Tree
from rsistore.sandboxes.base import Command, Exit, GatewayAccess
from rsistore.store.folders import Selection, find_files
from rsistore.store.scratch import scratch_folder
from rsistore.store.snapshots import store_tree
from rsistore.trials.blame import outside_cause
from rsistore.trials.executor import TrialExecutor
from rsistore.trials.harness_copies import SetupFailed

STATE = "state"


def learned(session: Session, tree_id: str, settings: ProposerSettings) -> str:
    """The tree, with the state that it learns from train when it starts from none."""
    with scratch_folder("rsis-learn-") as folder:
        return _learn_in(folder.resolve(), session, tree_id, settings)


def _learn_in(folder: Path, session: Session, tree_id: str, settings: ProposerSettings) -> str:
    store, stop = session.ledger.store, threading.Event()
    code = {p: file for p, file in store.get(tree_id, Tree).files.items() if p.partition("/")[0] != STATE}
    tasks = [session.live.tasks[ref.content] for ref in session.plan.tasks("train")][: settings.train_tasks]
    session.experiment.observer.activity("a candidate is learning")
    try:
        with (
            closing(TrialExecutor(session.context)) as executor,
            watched(session, stop.set),
            executor.copies.laid_out(store.put(Tree(code)), folder, stop, "copy") as (readable, _),
        ):
            (folder / STATE).mkdir(exist_ok=True)
            learner = _Learner(session, executor, folder, readable, stop)
            if settings.learning == "offline":
                learner.learn(settings, "".join(_example(task) for task in tasks))
            else:
                for task in tasks:
                    learner.learn(settings, _example(task, output=learner.predict(task)))
            if (folder / STATE).is_symlink() or not (folder / STATE).is_dir():
                raise Inadmissible(f"`proposer.learn` left no folder {STATE}/")
            found = {
                f"{STATE}/{name}": file for name, file in find_files(folder / STATE, Selection()).items()
            }
            state = store.get(store_tree(store, found, session.secrets), Tree)
    except SetupFailed as failed:
        session.check_running()
        raise Inadmissible(f"`harness.setup` failed: {failed.ended.ending}") from failed
    except BadInput as error:
        raise Inadmissible(error.message.replace(f"{folder}/", "")) from error
    finally:
        session.experiment.observer.progress(None)
    return store.put(Tree(code | state.files))


def _example(task: Task, **more: str) -> str:
    return json.dumps({"id": task.id, "input": task.input, "target": task.target, **more}) + "\n"


class _Learner:
    """One working copy of a harness, in the plan's sandbox and with the plan's model."""

    def __init__(
        self,
        session: Session,
        executor: TrialExecutor,
        folder: Path,
        readable: tuple[Path, ...],
        stop: threading.Event,
    ) -> None:
        self._session, self._sandbox, self._stop = session, executor.sandbox, stop
        self._folder, self._readable = folder, readable

    def predict(self, task: Task) -> str:
        harness = self._session.plan.harness
        return self._run(harness.run, task.input, float(harness.timeout), task.id).stdout.decode(
            errors="replace"
        )

    def learn(self, settings: ProposerSettings, examples: str) -> None:
        ended = self._run(settings.learn or "", examples, float(settings.timeout))
        if ended.ending != "exited":
            cause = last_line(ended.stderr.decode(errors="replace"))[:200]
            raise Inadmissible(f"`proposer.learn` failed: {cause or ended.ending}")

    def _run(self, run: str, stdin: str, timeout: float, task_id: str = "") -> Exit:
        env = {**self._session.context.passed, "RSIS_TASK_ID": task_id, "RSIS_SEED": "0"}
        with self._gateway_access() as access, self._session.machine.watching() as conditions:
            command = Command(
                run, self._folder, timeout, stdin.encode(), env, readable=self._readable, access=access
            )
            ended = self._sandbox.execute(command, self._stop)
        if cause := outside_cause(ended, conditions):
            raise Stopped("infra", f"learning could not run: {cause}", "mend that, and run the command again")
        return ended

    @contextmanager
    def _gateway_access(self) -> Iterator[GatewayAccess | None]:
        if not (model := self._session.plan.model):
            yield None
            return
        calls, access = self._session.models.open(model, "proposer", others=self._session.plan.roles)
        with closing(calls):
            yield access
        blame_outage(calls.close())
