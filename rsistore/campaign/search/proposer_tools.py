"""What a proposer may use in one round: its model, its sandbox and train trials."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import UNSET
from msgspec.structs import replace

from rsistore.campaign.execution.session import Session
from rsistore.campaign.search import briefing
from rsistore.errors import BadInput, Stopped
from rsistore.gates.sweep import PartialSweep
from rsistore.proposers.base import Draft, TrainTrial
from rsistore.records.settings import ModelSettings, ProposerSettings
from rsistore.records.trials import Isolation
from rsistore.sandboxes.base import POLL_SECONDS, Command, Exit, GatewayAccess, Sandbox
from rsistore.sandboxes.registry import open_sandbox
from rsistore.trials.models import model_named

if TYPE_CHECKING:
    from rsistore.gateway.server import Calls, ModelSession
    from rsistore.gateway.session import Reply


def model_of(session: Session, settings: ProposerSettings) -> ModelSettings | None:
    """By default the harness's, unless a command brings keys of its own."""
    own_keys = settings.kind == "command" and settings.env
    return model_named(settings.model, None if own_keys and not settings.model else session.plan.model)


def variables_of(session: Session, settings: ProposerSettings) -> dict[str, str]:
    known = session.experiment.variables(session.live.config)
    if missing := [name for name in settings.env if name not in known]:
        message = f"`proposer.env` names {', '.join(missing)}, which the environment does not set"
        raise BadInput(
            "missing_variable", message, f"export it, or add it to {session.plan.harness.env_file}"
        )
    return {name: known[name] for name in settings.env}


@contextmanager
def watched(session: Session, on_stop: Callable[[], object]) -> Iterator[None]:
    """Ctrl-C and the end of the hours reach work that is no trial through `on_stop`."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(POLL_SECONDS):
            try:
                session.check_running()
            except Stopped:
                on_stop()
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except Stopped:
        session.check_running()  # which names the first cause
        raise
    finally:
        over.set()
        watcher.join()


class SessionTools:
    """`commit_of` stores a draft as it is, for `evaluate`, or raises Inadmissible."""

    def __init__(
        self, session: Session, settings: ProposerSettings, commit_of: Callable[[Draft], str]
    ) -> None:
        self._session, self._settings, self._commit_of = session, settings, commit_of
        self._opened: tuple[ModelSession, GatewayAccess] | None = None
        self.isolation: Isolation | None = None
        self._stop = threading.Event()

    def complete(self, prompt: str) -> "Reply":
        self._session.check_running()
        opened = self._open()
        if not opened:
            raise BadInput(
                "config", "the proposer asked a model, and has none", "name one in `proposer.model`"
            )
        stop = threading.Event()
        with watched(self._session, stop.set):
            return opened[0].complete([{"role": "user", "content": prompt}], stop.is_set)

    def execute(self, run: str, folder: Path, stdin: str, env: Mapping[str, str]) -> Exit:
        session, settings, stop = self._session, self._settings, self._stop
        opened = self._open()
        variables = {**variables_of(session, settings), **env}
        access = opened[1] if opened else None
        command = Command(run, folder, float(settings.timeout), stdin.encode(), variables, access=access)
        with closing(self._sandbox()) as sandbox, watched(session, stop.set):
            self.isolation = sandbox.isolation
            ended = sandbox.execute(command, stop)
            if ended.fault or ended.ending == "interrupted":
                hint = "mend the cause, and run the command again"
                raise Stopped("infra", f"the proposer's sandbox failed: {ended.fault}", hint)
        return ended

    def evaluate(self, draft: Draft, tasks: Sequence[str]) -> Sequence[TrainTrial]:
        return briefing.lessons(self._session, self._commit_of(draft), PartialSweep(tasks=frozenset(tasks)))

    def stop(self) -> None:
        self._stop.set()

    def close(self) -> "Calls | None":
        """Revokes the proposer's token, and gives what passed under it."""
        return self._opened[0].close() if self._opened else None

    def _open(self) -> tuple["ModelSession", GatewayAccess] | None:
        if not self._opened and (model := model_of(self._session, self._settings)):
            self._opened = self._session.models.open(model, "proposer", others=self._session.plan.roles)
        return self._opened

    def _sandbox(self) -> Sandbox:
        context, settings = self._session.context, self._settings
        harness = context.plan.harness
        if settings.unconfined:
            own = replace(harness, sandbox="process", network=None, plugin=UNSET, home=UNSET)
        else:
            # Not `harness.mounts`, which may hold each task's data, the holdout's included.
            own = replace(harness, mounts=settings.mounts, network=settings.network or "none")
        return open_sandbox(
            dataclasses.replace(context.sandbox_context(), harness=own, owner=f"{context.owner}-p")
        )


def blame_outage(calls: "Calls") -> None:
    """A command that gave nothing for want of a reply has not used up its round."""
    if calls.stopped:
        raise calls.stopped
    if calls.provider_failed:
        hint = "check the model's provider, then run the command again"
        raise Stopped("infra", f"the proposer's model gave no reply: {calls.failure}", hint)
