"""Asking the agent's program for its version."""

from threading import Event

from rsistore.errors import BadInput, Stopped, last_line
from rsistore.records.plans import Plan
from rsistore.sandboxes.base import Command, Sandbox
from rsistore.store.scratch import scratch_folder

_SECONDS = 120
_LONGEST = 200


def check_agent(sandbox: Sandbox, plan: Plan) -> None:
    """For another machine than the one that checked the plan."""
    if (run := plan.harness.agent_version) and (found := agent_version(sandbox, run)) != plan.agent:
        message = f"the plan pins the agent {plan.agent}, and a worker has {found}"
        raise BadInput("config", message, "install the same version on every node")


def agent_version(sandbox: Sandbox, run: str) -> str:
    """What `run` prints in an empty folder, on one line."""
    with scratch_folder() as folder:
        ended = sandbox.execute(Command(run, folder, _SECONDS), Event())
    if ended.fault:
        raise Stopped("sandbox", f"`harness.agent_version` could not run: {ended.fault}", "mend that")
    printed = " ".join(ended.stdout.decode(errors="replace").split())
    if ended.ending == "exited" and 0 < len(printed) <= _LONGEST:
        return printed
    said = last_line(ended.stderr.decode(errors="replace"))[:_LONGEST]
    cause = f"it must print 1 to {_LONGEST} characters" if ended.ending == "exited" else said or ended.ending
    message = f"`harness.agent_version` fails in the {sandbox.isolation.sandbox} sandbox: {cause}"
    raise BadInput("config", message, "install the agent on PATH, or add its folder to `harness.mounts`")
