"""What some trials and proposals used. One unknown part makes a total unknown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from rsistore.records.base import DOLLAR
from rsistore.records.proposals import Proposal
from rsistore.records.trajectories import Trajectory, total_usage, usage_by_model
from rsistore.records.trials import Receipt, Usage
from rsistore.rules.accounts import is_finished
from rsistore.store.objects import Store


class ModelUse(Struct, frozen=True):
    """What the harness and the proposer used of one model. Null is unknown."""

    turns: int
    input_tokens: int | None
    output_tokens: int | None
    usd: float | None


class Used(Struct, frozen=True):
    """Null is unknown. `turns` are model calls, and cached tokens are part of input."""

    trials: int
    turns: int | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    tool_calls: int | None
    seconds: float  # in trials, added up
    usd: float | None
    verifier_failures: int
    runner_errors: int  # of the sandbox, the provider or the environment
    models: dict[str, ModelUse] = {}  # by name, from the trajectories that the store holds


class UsageTally:
    """Reads each trajectory once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tool_calls: dict[str, int | None] = {}
        self._by_model: dict[str, dict[str, Usage]] = {}

    def used(self, receipts: Sequence[Receipt], proposals: Sequence[Proposal] = ()) -> Used:
        """It includes the calls of the verifier and the environment. A reused trial used only the former."""
        receipts = [
            replace(one, usage=None, trajectory=None, elapsed_ms=0, environment=UNSET) if one.reuses else one
            for one in receipts
        ]
        callers: list[Receipt | Proposal] = [*receipts, *proposals]
        usages = [*(usage for one in receipts for usage in one.usages), *(one.usage for one in proposals)]
        metered = [usage for usage in usages if usage]

        def total(parts: Iterable[int | None]) -> int | None:
            listed = list(parts)
            return sum(part or 0 for part in listed) if metered and None not in listed else None

        called = [usage for usage in metered if usage.calls]
        nano_usd = total(usage.nano_usd for usage in called)
        sources = [{fault.source for fault in receipt.faults} for receipt in receipts]
        tool_calls = total(self._tools(one.trajectory) for one in callers if one.usage and one.usage.calls)
        by_model = defaultdict(list)
        for caller in callers:
            for name, usage in self._by_model.get(caller.trajectory or "", {}).items():
                by_model[name].append(usage)
        return Used(
            trials=sum(is_finished(receipt) and not receipt.reuses for receipt in receipts),
            turns=total(usage.calls for usage in called),
            input_tokens=total(usage.input_tokens for usage in called),
            cached_tokens=total(usage.cached_tokens for usage in called),
            output_tokens=total(usage.output_tokens for usage in called),
            tool_calls=tool_calls,
            seconds=sum(receipt.elapsed_ms for receipt in receipts) / 1000,
            usd=None if nano_usd is None else nano_usd / DOLLAR,
            verifier_failures=sum(
                receipt.failed_gradings or "verifier" in faults
                for receipt, faults in zip(receipts, sources, strict=True)
            ),
            runner_errors=sum(bool(faults & {"sandbox", "provider", "environment"}) for faults in sources),
            models={name: _model_use(total_usage(by_model[name])) for name in sorted(by_model)},
        )

    def _tools(self, blob: str | None) -> int | None:
        if not blob or self._store.absence(blob):
            return None
        if blob not in self._tool_calls:
            try:
                trajectory = msgspec.json.decode(self._store.read(blob), type=Trajectory)
            except msgspec.DecodeError:
                return None
            self._by_model[blob] = usage_by_model(trajectory.calls)
            replies = [call.reply for call in trajectory.calls if call.reply is not None]
            said = (message for reply in replies for message in trajectory.messages[reply : reply + 1])
            self._tool_calls[blob] = sum(len(message.tool_calls) for message in said)
        return self._tool_calls[blob]


def _model_use(usage: Usage) -> ModelUse:
    usd = None if usage.nano_usd is None else usage.nano_usd / DOLLAR
    return ModelUse(usage.calls, usage.input_tokens, usage.output_tokens, usd)
