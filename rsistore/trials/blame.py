"""Whose fault a failure is: the harness's, or nobody's score. docs/explanation/endings.md has the table.

A failure is the harness's unless there is evidence of another cause. Each function takes the evidence of
one witness, in this order: the sandbox, the gateway, the environment, the machine. A later one overrules an
earlier one, since its trouble comes first: a pause makes a model call hang, and the harness then times out.
"""

import errno
import re
import resource
import signal
from collections.abc import Callable
from threading import Event
from typing import TYPE_CHECKING

from rsistore.errors import BadInput
from rsistore.records.trajectories import Trajectory
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Exit
from rsistore.sandboxes.supervisor_pool import SUPERVISOR_LOST
from rsistore.trials import machine
from rsistore.trials.base import TrialResult
from rsistore.trials.machine import Conditions
from rsistore.trials.nesting import is_too_deep

if TYPE_CHECKING:
    from rsistore.gateway.failures import FailedCall
    from rsistore.gateway.server import Calls

LEAST_OPEN_FILES = 1024  # the usual limit; under a lower one, a harness that runs out is not to blame

_LOST_SHARE = 0.1  # of a trial's time, above which its timeout is the provider's doing
_TOLD_TO_STOP = {128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)}
_SIGNAL_SECONDS = 0.3  # a shutdown signals one process after another
_NOTICE_SECONDS = 1  # after a pause, for the gateway to find that a caller has left
_OUT_OF_STACK = re.compile(r"recursion|call stack|stack level|too deep|depth limit", re.IGNORECASE)


# The sandbox


def note_exit(result: TrialResult, ended: Exit) -> None:
    result.ending, result.exit_code = ended.ending, ended.code
    result.output, result.stderr = ended.stdout, ended.stderr
    if ended.fault:
        result.faults.append(Fault("sandbox", ended.fault))
        within_reach = ended.fault == SUPERVISOR_LOST and not result.isolation.confined
        result.suspect = within_reach or ended.fault in machine.SHORTAGES.values()


def note_failed_setup(result: TrialResult, ended: Exit) -> None:
    """Nothing tells a broken harness from a registry that is down, so neither gets a score."""
    result.stderr = ended.stderr
    if ended.ending == "interrupted":
        result.ending = "interrupted"
    else:
        result.faults.append(Fault("sandbox", f"`harness.setup` failed: {ended.fault or ended.ending}"))


def note_own_error(result: TrialResult, error: OSError) -> None:
    """rsistore itself could not read, write or start something."""
    cause = machine.SHORTAGES.get(error.errno or 0) or f"cannot prepare the trial: {error.strerror}"
    result.faults.append(Fault("sandbox", cause))
    result.suspect = result.ending != "not_run" and not result.ungraded


# The gateway


def note_calls(result: TrialResult, calls: "Calls", timeout: float, is_refused: Callable[[], bool]) -> None:
    """`is_refused` sends a request of our own, and says whether the provider calls that invalid too."""
    from rsistore.gateway.session import PROMPT_UNSENT

    errors = [call.error for call in calls.trajectory.calls if call.error]
    if errors and (calls.provider_failed or result.ending == "crashed"):
        result.feedback = errors[-1]  # a harness seldom prints the provider's reason
    if calls.stopped or result.ending == "interrupted":
        result.ending, result.stopped = "interrupted", calls.stopped
    elif calls.provider_failed:
        result.faults.append(Fault("provider", calls.failure or "a model call failed or hung"))
    elif result.ending == "timeout" and calls.lost_ms > timeout * 1000 * _LOST_SHARE:
        result.faults.append(Fault("provider", "waiting for the provider took the trial's time"))
    elif any(map(_is_unexplained, calls.failures)) and is_refused():
        result.feedback = "".join(errors[-1:])
        result.faults.append(Fault("provider", "the provider refuses even a plain request"))
    else:
        # A harness that crashed before its first call had no chance to send the prompt.
        result.faults.extend(
            f for f in calls.faults if result.ending == "exited" or f.detail != PROMPT_UNSENT
        )
        if calls.token_limit:
            result.ending = "token_limit"


def rejection_of_all(trajectory: Trajectory) -> str | None:
    """The provider's last words, if it turned every call down. Where all arms fare so, none is to blame."""
    if trajectory.calls and all(call.error for call in trajectory.calls):
        return trajectory.calls[-1].error
    return None


def _is_unexplained(call: "FailedCall") -> bool:
    """The provider called it invalid, and has answered nobody since."""
    return call.kind == "rejected" and call.sent and not call.provider_recovered


# The environment


def note_environment(result: TrialResult, failure: str | None, calls: "Calls | None", timeout: float) -> None:
    """It may have hidden a failed model call, and answered the harness all the same."""
    if calls and calls.stopped:
        result.ending, result.stopped, result.faults = "interrupted", calls.stopped, []
    if result.ending == "interrupted":
        return
    was_slow = calls and result.ending == "timeout" and calls.lost_ms > timeout * 1000 * _LOST_SHARE
    if calls and (calls.provider_failed or was_slow):
        cause = calls.failure or "waiting for the provider took the trial's time"
        fault = Fault("provider", f"the environment got no reply from its model: {cause}")
    elif refusal := next(filter(_was_refused, calls.failures if calls else ()), None):
        fault = Fault("environment", f"a model call of the environment was refused: {refusal.summary}")
    elif failure:
        fault = Fault("environment", f"the environment {failure}")
    else:
        return
    result.faults = [fault, *(other for other in result.faults if other.source != "plumbing")]
    # A call also seems to hang if the harness ends while the environment waits for its model.
    was_cut_short = bool(calls and any(call.kind == "abandoned" for call in calls.failures))
    result.suspect |= (fault.source == "environment" or was_cut_short) and result.ending != "not_run"


def _was_refused(call: "FailedCall") -> bool:
    return call.kind in ("rejected", "unserved", "limit") and not (call.probe or call.answered_later)


# The machine


def note_machine(
    result: TrialResult, conditions: Conditions, signalled: Event, calls: "Calls | None"
) -> None:
    failed = result.ending != "exited" or bool(result.faults)
    machine.note_shortage([conditions], by_writing=failed or bool(result.stderr))
    if result.ending == "interrupted":
        return
    if (failed and _was_signalled(result, signalled)) or _was_paused(conditions, failed, calls):
        result.ending, result.faults, result.reward, result.suspect = "interrupted", [], None, False
    elif conditions.filled_disk:
        result.ending, result.faults, result.reward, result.suspect = "output_limit", [], None, False
        result.feedback = "the harness filled the disk of the temporary folder"
    elif lack := _shortage_for(conditions, calls) or _limit_met(result):
        # Whatever its output, so that its result does not choose whether it runs again.
        result.faults, result.reward, result.suspect = [Fault("sandbox", lack)], None, True


def outside_cause(ended: Exit, conditions: Conditions) -> str | None:
    """For a command that checks or trains a candidate: why its failure is not the candidate's."""
    if ended.fault or ended.ending == "exited":
        return ended.fault
    machine.note_shortage([conditions], by_writing=True)
    if ended.ending == "interrupted" or conditions.pause:
        return "it was interrupted"
    return None if conditions.filled_disk else conditions.shortage


def _was_signalled(result: TrialResult, signalled: Event) -> bool:
    """A signal for a whole terminal or login reaches the harness too."""
    if result.exit_code in _TOLD_TO_STOP or result.suspect:
        return signalled.wait(_SIGNAL_SECONDS)
    return result.ending == "crashed" and signalled.is_set()


def _was_paused(conditions: Conditions, failed: bool, calls: "Calls | None") -> bool:
    """A harness may hide that it gave up on its model, and exit with 0."""
    if not conditions.pause:
        return False
    if calls is None:
        return failed
    gave_up = any(call.error for call in calls.trajectory.calls) or conditions.pause.ago < _NOTICE_SECONDS
    return failed or gave_up


def _shortage_for(conditions: Conditions, calls: "Calls | None") -> str | None:
    """A command has descriptors of its own, but the gateway shares ours."""
    return None if conditions.shortage == machine.NO_DESCRIPTORS and calls is None else conditions.shortage


def _limit_met(result: TrialResult) -> str | None:
    """The limits that a harness inherits from the shell in which rsis was started."""
    by_size = result.exit_code == 128 + signal.SIGXFSZ or b"File too large" in result.stderr
    if by_size and resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        return machine.FILE_SIZE
    if b"Too many open files" in result.stderr:
        is_low = 0 <= resource.getrlimit(resource.RLIMIT_NOFILE)[0] < LEAST_OPEN_FILES
        return machine.NO_DESCRIPTORS if is_low else None
    return None


# The verifier


def has_something_to_grade(result: TrialResult) -> bool:
    """A harness that crashed or timed out is graded on what it left."""
    if result.faults or result.ending in ("interrupted", "output_limit", "not_run"):
        return False
    if result.ending == "exited" or result.output.strip() or result.change or result.state:
        return True
    try:
        return bool(result.files and any(result.files.iterdir()))
    except OSError:  # it removed the folder
        return False


def left_unreadable(error: Exception) -> bool:
    """Whether it is the harness's doing that RSIS_OUTPUT cannot be stored."""
    if isinstance(error, OSError):
        return error.errno not in (*machine.SHORTAGES, errno.EIO, errno.ENOMEM)
    return isinstance(error, BadInput)


def note_grading(result: TrialResult, conditions: Conditions) -> None:
    """A verifier that cannot write its files may well print 0."""
    machine.note_shortage([conditions], by_writing=False)
    if conditions.shortage == machine.NO_ROOM:
        result.reward, result.metric, result.faults = None, None, [Fault("verifier", machine.NO_ROOM)]


def note_failed_verifier(result: TrialResult, how: str, log: str) -> None:
    """No score, unless the output is built to overflow a parser's stack. Any grading would fail on that."""
    result.feedback = log
    if _OUT_OF_STACK.search(log[-2000:]) and is_too_deep(result.output):
        result.reward, result.feedback = 0, "the output is nested too deeply for the verifier to read"
    else:
        result.faults.append(Fault("verifier", f"the verifier {how}"))
