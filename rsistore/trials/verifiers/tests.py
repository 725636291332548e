"""The `tests` verifier, as those see it who have only a text to grade. A trial calls `grade_by_tests`."""

from rsistore.trials.verifiers.functions import Task


def tests(output: str, task: Task) -> tuple[float, str]:
    return 0, "only a change to the workspace can pass the tests"
