"""Turning an output into a reward. A verifier that fails gives no score."""

import math
from decimal import Decimal
from pathlib import Path
from threading import Event

import msgspec

from rsistore.errors import Stopped
from rsistore.records.base import ONE, scaled
from rsistore.records.plans import Suite, Task
from rsistore.records.settings import BuiltinVerifier, CustomVerifier
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Command, Sandbox
from rsistore.store.snapshots import check_out
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec
from rsistore.trials.models import model_named
from rsistore.trials.verifiers import builtin


class Grade(msgspec.Struct):
    """What a command verifier prints, unless it prints a bare number."""

    reward: float | bool
    feedback: object = None


def grade(
    context: TrialContext,
    sandbox: Sandbox,
    trial: TrialSpec,
    task: Task,
    result: TrialResult,
    scratch: Path,
    stop: Event,
) -> None:
    """Fill in the result's reward and feedback, or a fault."""
    suite = context.plan.suites[trial.task.suite]
    verifier, output = suite.verifier, result.output.decode(errors="replace")
    if isinstance(verifier, str):
        _by_builtin(verifier, task, output, result)
    elif verifier.rubric:
        _by_model(context, verifier, task, output, result, stop)
    else:
        folder = scratch / "grader"
        check_out(context.source, context.source.get(suite.grader or "", Tree), folder)
        case = {"id": task.id, "suite": trial.task.suite, "input": task.input, "target": task.target}
        case |= {"output": output, "metadata": task.metadata, "seed": trial.seed}
        command = Command(
            verifier.run or "",
            folder,
            float(verifier.timeout),
            stdin=msgspec.json.encode(case) + b"\n",
            env={**context.passed, "RSIS_TASK_ID": task.id, "RSIS_SEED": str(trial.seed)},
            output=result.files,
        )
        _by_command(sandbox, command, suite, result, stop)


def take_score(result: TrialResult, value: float, scale: tuple[Decimal, Decimal] | None) -> None:
    """A number beyond a declared range counts as that end of it. Without one, it is the verifier's fault."""
    if not math.isfinite(value) or not (scale or 0 <= value <= 1):
        _fail(result, f"gave {value}, which is not in [0, 1]; for another scale, declare the suite's `range`")
    elif scale:
        worst, best = map(float, scale)
        result.reward, result.metric = scaled(min(max((value - worst) / (best - worst), 0), 1)), repr(value)
    else:
        result.reward = scaled(value)


def _by_builtin(verifier: BuiltinVerifier, task: Task, output: str, result: TrialResult) -> None:
    try:
        passed = builtin.passes(verifier, output, task.target)
    except TimeoutError:
        _fail(result, f"took over {builtin.REGEX_SECONDS} s to match the pattern")
        return
    result.reward = ONE * passed
    if not passed:
        result.feedback = f"expected: {' or '.join(builtin.accepted(task.target))}"


def _by_command(sandbox: Sandbox, command: Command, suite: Suite, result: TrialResult, stop: Event) -> None:
    ended = sandbox.execute(command, stop)
    if ended.ending == "interrupted":
        result.ending = "interrupted"
    elif ended.ending != "exited":
        how = ended.fault or (
            f"exited with {ended.code}" if ended.ending == "crashed" else f"hit its {ended.ending}"
        )
        _fail(result, how, ended.stderr)
    elif (printed := _read_grade(ended.stdout)) is None:
        _fail(result, 'printed neither a number nor {"reward": …}', ended.stdout[-2000:])
    else:
        result.feedback = "" if printed.feedback is None else builtin.accepted([printed.feedback])[0]
        take_score(result, float(printed.reward), suite.range)


def _read_grade(stdout: bytes) -> Grade | None:
    """The whole output, or else its last line, since graders print as they work."""
    for text in (stdout, stdout.strip().rpartition(b"\n")[2]):
        try:
            return Grade(float(text))
        except ValueError:
            pass
        try:
            return msgspec.json.decode(text, type=Grade)
        except (ValueError, msgspec.MsgspecError, RecursionError):
            pass
    return None


def _by_model(
    context: TrialContext, verifier: CustomVerifier, task: Task, output: str, result: TrialResult, stop: Event
) -> None:
    from rsistore.trials.verifiers.rubric import grade_by_rubric

    model = model_named(verifier.model, context.plan.model)
    assert model and verifier.rubric
    session, _ = context.models.open(model, "verifier")
    reward, failure = None, "gave a grade that cannot be read"
    try:
        reward, result.feedback = grade_by_rubric(session, verifier.rubric, task, output, stop.is_set)
    except Stopped as error:
        failure, result.feedback = "got no reply from its model", error.message
    finally:
        calls = session.close()
    result.verifier_usage = calls.usage
    if calls.stopped or (reward is None and stop.is_set()):
        result.ending, result.stopped = "interrupted", calls.stopped
    elif reward is None:
        result.faults.append(Fault("verifier", f"the verifier {failure}"))
    else:
        result.faults.extend(calls.faults)
        take_score(result, reward, None)


def _fail(result: TrialResult, how: str, log: bytes = b"") -> None:
    result.faults.append(Fault("verifier", f"the verifier {how}"))
    result.feedback = log.decode(errors="replace")
