"""Turning an output into a reward. A verifier that fails gives no score."""

import math
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from rsistore.config.extensions import Extension
from rsistore.errors import Refused, Stopped
from rsistore.gates.base import LARGEST_VALUE
from rsistore.records.base import ONE, record_id, scaled
from rsistore.records.plans import TESTS_VERIFIER, TIE
from rsistore.records.settings import CustomVerifier
from rsistore.records.snapshots import Tree
from rsistore.sandboxes.base import Command, Exit
from rsistore.store.snapshots import check_out
from rsistore.trials import blame
from rsistore.trials.base import TrialResult
from rsistore.trials.models import model_named
from rsistore.trials.nesting import is_too_deep, without_inner_values
from rsistore.trials.running import RunningTrial
from rsistore.trials.states import state_text
from rsistore.trials.stored import restore_output
from rsistore.trials.verifiers import builtin
from rsistore.trials.verifiers.functions import call_verifier
from rsistore.trials.verifiers.metrics import metrics_in
from rsistore.trials.workspaces.copies import WorkspaceCopies
from rsistore.trials.workspaces.steps import grade_by_tests, run_verifier
from rsistore.workspaces.changes import patch_text


class Grade(msgspec.Struct):
    """What a command verifier prints, unless it prints a bare number."""

    reward: float | bool
    feedback: object = None
    metrics: object = None


class JudgedOutput(NamedTuple):
    """What a model is shown of a trial. The environment's state is apart, so that no output can forge it."""

    text: str
    state: str | None


def grade(trial: RunningTrial, function: Extension | None, workspaces: WorkspaceCopies) -> None:
    """Fill in the result's reward and feedback, or a fault, or neither if the verifier was interrupted.

    `function` is the verifier, if it has a name.
    """
    verifier, output = trial.suite.verifier, trial.result.output.decode(errors="replace")
    if verifier == TESTS_VERIFIER:
        grade_by_tests(trial, workspaces)
    elif isinstance(verifier, str):
        assert function
        state = None if function.is_built_in else _state_folder(trial)
        _take_exit(trial, call_verifier(function, output, trial.task, trial.stop.is_set, state))
    elif verifier.rubric:
        _by_judge(trial, verifier)
    else:
        _by_command(trial, verifier, output, workspaces)


def take_score(trial: RunningTrial, value: float) -> None:
    """A number beyond a declared range counts as that end of it. Without one, it is the verifier's fault."""
    result, scale = trial.result, trial.suite.range
    if goal := trial.suite.goal:
        has_number = abs(value) <= LARGEST_VALUE
        result.reward, result.metric = (ONE, repr(value)) if has_number else (0, None)
        said = f"the value is {value:g}, and {goal} is better" if has_number else "it gave no finite number"
        result.feedback = "\n".join(filter(None, [said, result.feedback]))
    elif not math.isfinite(value) or not (scale or 0 <= value <= 1):
        _fail(trial, f"gave {value}, which is not in [0, 1]; for another scale, declare the suite's `range`")
    elif scale:
        worst, best = map(float, scale)
        result.reward, result.metric = scaled(min(max((value - worst) / (best - worst), 0), 1)), repr(value)
    else:
        result.reward = scaled(value)


def _by_command(
    trial: RunningTrial, verifier: CustomVerifier, output: str, workspaces: WorkspaceCopies
) -> None:
    source, folder = trial.context.source, trial.scratch / "grader"
    check_out(source, source.get(trial.suite.grader or "", Tree), folder)
    stdin, timeout = trial.case(output=output), float(verifier.timeout)
    command = Command(verifier.run or "", folder, timeout, stdin, trial.variables, trial.result.files)
    command = replace(command, state=_state_folder(trial))
    context, result = trial.context, trial.result
    model = model_named(None, context.plan.model)
    # A verifier that is passed a provider's key calls that provider itself, as in the first release.
    if not model or context.passed.keys() & {"OPENAI_API_KEY", "ANTHROPIC_API_KEY"}:
        _take_exit(trial, run_verifier(trial, workspaces, command))
        return
    session, access = context.models.open(model, "verifier", others=context.plan.roles)
    with closing(session):
        ended = run_verifier(trial, workspaces, replace(command, access=access))
    calls = session.close()
    result.verifier_usage = calls.usage if calls.usage.calls else None
    # It may have hidden a failed call, and printed 0.
    if calls.stopped:
        result.stopped = calls.stopped
    elif ended.ending != "interrupted" and (calls.provider_failed or calls.faults):
        _fail(trial, f"got no reply from its model: {calls.failure or calls.faults[0].detail}", ended.stderr)
    else:
        _take_exit(trial, ended)


def _state_folder(trial: RunningTrial) -> Path | None:
    """A copy of the environment's final state, as it is stored."""
    if (state := trial.result.state) is None:
        return None
    (folder := trial.scratch / "state").mkdir()
    for path, data in state.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def _take_exit(trial: RunningTrial, ended: Exit) -> None:
    if ended.ending == "interrupted":
        return
    if ended.ending != "exited":
        how = f"exited with {ended.code}" if ended.ending == "crashed" else f"hit its {ended.ending}"
        _fail(trial, ended.fault or how, ended.stderr)
    elif (printed := _read_grade(ended.stdout)) is None and trial.suite.goal:
        take_score(trial, math.nan)
    elif printed is None:
        _fail(trial, 'printed neither a number nor {"reward": …}', ended.stdout[-2000:])
    else:
        trial.result.feedback = "" if printed.feedback is None else builtin.accepted([printed.feedback])[0]
        trial.result.metrics = metrics_in(printed.metrics)
        take_score(trial, float(printed.reward))


def _read_grade(stdout: bytes) -> Grade | None:
    """The whole output, or else its last line, since graders print as they work."""
    for text in (stdout, stdout.strip().rpartition(b"\n")[2]):
        try:
            return Grade(float(text))
        except ValueError:
            pass
        with suppress(ValueError, msgspec.MsgspecError):
            # Its feedback may quote the output, however deeply that is nested.
            return msgspec.json.decode(without_inner_values(text) if is_too_deep(text) else text, type=Grade)
    return None


def _by_judge(trial: RunningTrial, verifier: CustomVerifier) -> None:
    result, against = trial.result, trial.spec.against
    output = _as_judged(trial, result)
    if against is None:
        _by_model(trial, verifier, output)
    elif isinstance(against, str):
        result.reward, result.feedback = TIE, "the reference, with which the other output is compared"
    else:
        result.against, theirs = record_id(against), TrialResult(result.isolation, 0)
        try:
            restore_output(trial.context, against, theirs)
        except Refused as absent:
            trial.verifier_failed(f"cannot be given the reference's output: {absent.message}")
            return
        if against.reward is None:  # it scores 0, so this wins by as much as it would lose the other way
            result.reward, result.feedback = TIE, "the reference left nothing to compare it with"
        elif (other := _as_judged(trial, theirs)) == output:
            result.reward, result.feedback = TIE, "the two outputs are the same"
        else:
            _by_model(trial, verifier, output, other)


def _as_judged(trial: RunningTrial, result: TrialResult) -> JudgedOutput:
    patch = patch_text(trial.context.source, result.change) if result.change else ""
    text = "\n".join(filter(None, [result.output.decode(errors="replace"), patch]))
    return JudgedOutput(text, None if result.state is None else state_text(result.state.items()))


def _by_model(
    trial: RunningTrial, verifier: CustomVerifier, output: JudgedOutput, other: JudgedOutput | None = None
) -> None:
    from rsistore.trials.verifiers.rubric import compare_by_rubric, grade_by_rubric

    context, task, result, stop = trial.context, trial.task, trial.result, trial.stop
    model = model_named(verifier.model, context.plan.model)
    assert model and verifier.rubric
    session, _ = context.models.open(model, "verifier")
    reward, failure = None, "gave a grade that cannot be read"
    try:
        reward, result.feedback = (
            grade_by_rubric(session, verifier.rubric, task, output.text, stop.is_set, output.state)
            if other is None
            else compare_by_rubric(
                session,
                verifier.rubric,
                task,
                output.text,
                other.text,
                stop.is_set,
                (output.state, other.state),
            )
        )
    except Stopped as error:
        failure, result.feedback = "got no reply from its model", error.message
    finally:
        calls = session.close()
    result.verifier_usage = calls.usage
    if calls.stopped or (reward is None and stop.is_set()):
        result.reward, result.stopped = None, calls.stopped
    elif reward is None:
        trial.verifier_failed(failure)
    else:
        result.faults.extend(calls.faults)
        take_score(trial, reward)


def _fail(trial: RunningTrial, how: str, log: bytes = b"") -> None:
    blame.note_failed_verifier(trial.result, how, log.decode(errors="replace"))
