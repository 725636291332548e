"""Every expected failure: a kind for programs, a cause and a hint for people."""

from typing import ClassVar

UPGRADE_HINT = "upgrade rsistore"  # with the kind "format": sound evidence that a later release wrote


class RsisError(Exception):
    """A failure that is not a bug in rsistore."""

    exit_code: ClassVar[int]

    def __init__(self, kind: str, message: str, hint: str) -> None:
        super().__init__(kind, message, hint)
        self.kind = kind
        self.message = message
        self.hint = hint
        self.partial: object = None  # what the command had to show when it stopped

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}"


class BadInput(RsisError):
    """Bad usage, or a file that cannot be used. Nothing was written."""

    exit_code = 2


class Refused(RsisError):
    """The protocol forbids it. Nothing was written."""

    exit_code = 3


class Stopped(RsisError):
    """A budget, an outage or the user stopped the work. What finished is kept."""

    exit_code = 4


class Damaged(RsisError):
    """The evidence is damaged or not trusted."""

    exit_code = 5

    def __init__(
        self, kind: str, message: str, hint: str = "run `rsis verify` to see all that is wrong"
    ) -> None:
        super().__init__(kind, message, hint)


def last_line(log: str) -> str:
    """Where a program that failed usually says why."""
    return log.strip().rpartition("\n")[2]
