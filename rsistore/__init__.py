"""Is the gain real? An experiment store and referee for LLM agent harnesses.

`compare` gives a verdict on two harnesses. `Experiment` runs a whole campaign, up to its one holdout.
Only the names in `__all__` are public. Every submodule is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rsistore.errors import BadInput, Damaged, Refused, RsisError, Stopped
from rsistore.version import __version__

if TYPE_CHECKING:
    from rsistore.api.compare import compare
    from rsistore.api.experiment import Experiment
    from rsistore.api.proposing import Briefing
    from rsistore.campaign.compare import Comparison
    from rsistore.experiment.results import HoldoutReport, Judgement
    from rsistore.trials.functions.executor import Trial
    from rsistore.trials.verifiers.functions import Task

__all__ = [
    "BadInput",
    "Briefing",
    "Comparison",
    "Damaged",
    "Experiment",
    "HoldoutReport",
    "Judgement",
    "Refused",
    "RsisError",
    "Stopped",
    "Task",
    "Trial",
    "__version__",
    "compare",
]

# Every command imports this package, and few of them need these.
_LAZY = {
    "Briefing": "api.proposing",
    "Comparison": "campaign.compare",
    "Experiment": "api.experiment",
    "HoldoutReport": "experiment.results",
    "Judgement": "experiment.results",
    "Task": "trials.verifiers.functions",
    "Trial": "trials.functions.executor",
    "compare": "api.compare",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
