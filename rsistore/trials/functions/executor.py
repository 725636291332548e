"""Trials in which a function stands in for the harness's command, the verifier's, or both."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import msgspec
from msgspec.structs import replace

from rsistore.records.trials import Isolation
from rsistore.sandboxes.base import Command, Exit, Sandbox
from rsistore.trials import base
from rsistore.trials.calling import call
from rsistore.trials.executor import TrialExecutor
from rsistore.trials.functions.hashing import Described
from rsistore.trials.functions.marks import DESCRIPTION_FILE, HARNESS_ITSELF, MARK
from rsistore.trials.verifiers.functions import Task, printed_grade


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What a harness function is given. `model`, `base_url` and `api_key` are set if there is a model."""

    input: str
    task_id: str
    seed: int
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    environment_url: str | None = None


@dataclass
class Functions:
    """The functions of one experiment. `harnesses` are those that are a harness themselves, by tree."""

    run: Described | None = None
    verifier: Described | None = None
    harnesses: dict[str, Described] = field(default_factory=dict)

    def used_by(self, tree: str) -> list[Described]:
        return [used for used in (self.run, self.harnesses.get(tree), self.verifier) if used]


def run_mark(run: Described) -> str:
    return f"{MARK}{run.name} {run.digest}"


def verifier_mark(verifier: Described) -> str:
    return f"{MARK}verifier {verifier.name}"


def read_texts(folder: Path) -> dict[str, str]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode(errors="replace") for path in paths}


class FunctionExecutor(TrialExecutor):
    def __init__(self, functions: Functions, context: base.TrialContext) -> None:
        super().__init__(context)
        self._functions = functions
        self.sandbox = _FunctionSandbox(functions, self.sandbox)

    def isolation_of(self, tree: str) -> Isolation:
        isolation = self.sandbox.isolation
        caveats = [isolation.caveat, *(used.caveat() for used in self._functions.used_by(tree))]
        return replace(isolation, caveat=". ".join(filter(None, caveats)) or None)


class _FunctionSandbox:
    """Calls the function that a command's mark names, and leaves other commands to the real sandbox."""

    def __init__(self, functions: Functions, real: Sandbox) -> None:
        self._functions, self._real = functions, real

    @property
    def isolation(self) -> Isolation:
        return self._real.isolation

    def execute(self, command: Command, stop: Event) -> Exit:
        run, verifier = self._functions.run, self._functions.verifier
        called: Callable[[], Any]
        if verifier and command.run == verifier_mark(verifier):
            case = msgspec.json.decode(command.stdin)
            task = Task(
                **{key: case[key] for key in ("id", "input", "target", "metadata")}, state=command.state
            )
            return call(
                partial(verifier.function, case["output"], task), printed_grade, command.timeout, stop.is_set
            )
        if run and command.run == run_mark(run):
            called = partial(run.function, read_texts(command.folder), _trial(command))
        elif command.run == HARNESS_ITSELF:
            text = (command.folder / DESCRIPTION_FILE).read_bytes().decode()
            harness = next(known for known in self._functions.harnesses.values() if known.text() == text)
            called = partial(harness.function, _trial(command))
        else:
            return self._real.execute(command, stop)
        return call(called, _answer, command.timeout, stop.is_set)

    def close(self) -> None:
        self._real.close()


def _trial(command: Command) -> Trial:
    variables = command.variables()
    model = command.access.variables() if command.access else {}
    return Trial(
        input=command.stdin.decode(),
        task_id=variables["RSIS_TASK_ID"],
        seed=int(variables["RSIS_SEED"]),
        model=model.get("RSIS_MODEL"),
        base_url=model.get("OPENAI_BASE_URL"),
        api_key=model.get("OPENAI_API_KEY"),
        environment_url=variables.get("RSIS_ENVIRONMENT_URL"),
    )


def _answer(value: object) -> bytes:
    if value is None:
        raise TypeError("the function returned None, and not its answer")
    return value.encode(errors="replace") if isinstance(value, str) else msgspec.json.encode(value)
