"""How a plan says that a function stands where a shell command would."""

from rsistore.errors import Refused
from rsistore.records.plans import Plan

MARK = "python function: "
HARNESS_ITSELF = f"{MARK}the harness"
DESCRIPTION_FILE = "function.txt"


def check_needs_no_function(plan: Plan) -> None:
    """A shell would crash on the mark, and that would count as the harness's failure."""
    verifiers = [suite.verifier for suite in plan.suites.values()]
    commands = [plan.harness.run, *(v.run or "" for v in verifiers if not isinstance(v, str))]
    if any(command.startswith(MARK) for command in commands):
        message = "this experiment's trials call a Python function, which only its own program has"
        hint = "run trials from that program; every command that only reads works here"
        raise Refused("needs_function", message, hint)
