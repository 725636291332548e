"""Storing a result as a receipt, with every secret masked."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import astuple, replace

from rsistore.errors import BadInput
from rsistore.ledger.writer import Ledger
from rsistore.records.events import Recorded
from rsistore.records.snapshots import File, Tree
from rsistore.records.trials import EnvironmentRun, Fault, Receipt, Slot, Usage
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.reuse import reusing
from rsistore.store.files import file_chunks
from rsistore.store.folders import Found
from rsistore.store.secrets import Secrets
from rsistore.trials.base import EnvironmentResult, TrialResult, output_files
from rsistore.trials.blame import left_unreadable
from rsistore.workspaces.changes import store_change

_IDLE_SECONDS = 60  # time in which no trial ended gets an entry of its own once it is this long


class StoredReceipt(NamedTuple):
    id: str
    receipt: Receipt


class ReceiptWriter:
    """`scan` names the tasks whose hidden answers a trajectory's tool calls hold."""

    def __init__(
        self,
        ledger: Ledger,
        secrets: Secrets,
        scan: Callable[[bytes, str], tuple[str, ...]],
        clock: Callable[[], float],
    ) -> None:
        self._ledger, self._store, self._secrets, self._scan = ledger, ledger.store, secrets, scan
        self._clock, self._listed_at = clock, clock()

    def list_batch(self, *, after_seconds: float = 0, out_of_time: bool = False) -> None:
        """Put the receipts and charges so far in the ledger, with the time that they took."""
        now = self._clock()
        elapsed = now - self._listed_at
        if elapsed < after_seconds:
            return
        if not self._ledger.list_batch(round(elapsed * 1000)):
            if elapsed < (1 if out_of_time else _IDLE_SECONDS):
                return
            self._ledger.append(Recorded((), round(elapsed * 1000)))
        self._listed_at = now

    def write(self, asked: AskedQuestion, slot: Slot, attempt: int, result: TrialResult) -> StoredReceipt:
        """An attempt's first receipt. Once this returns, a kill cannot lose it."""
        files, stderr = None, result.stderr
        try:
            files = self._output_files(result.files)
        except (BadInput, OSError) as error:
            if not left_unreadable(error):
                raise
            stderr += f"\nrsis: RSIS_OUTPUT was not kept: {error}".encode(errors="replace")
        receipt = Receipt(
            plan=asked.question.plan,
            question=asked.id,
            slot=slot,
            attempt=attempt,
            tree=asked.question.arms[slot.arm].tree,
            task=asked.tasks[slot.task].content,
            seed=asked.seed(slot),
            goal=asked.plan.suites[asked.tasks[slot.task].suite].goal,
            isolation=result.isolation,
            started_ms=result.started_ms,
            elapsed_ms=result.elapsed_ms,
            ending=result.ending,
            exit_code=result.exit_code,
            usage=result.usage,
            verifier_usage=result.verifier_usage,
            output=self._blob(result.output),
            stderr=self._blob(stderr),
            files=files,
            change=store_change(self._store, result.change, self._secrets) if result.change else UNSET,
            environment=self._environment(result.environment) if result.environment else UNSET,
            trajectory=self._blob(result.trajectory),
            flags=self._scan(result.trajectory, slot.task) if result.trajectory else (),
            **self._grade(result, 0),
        )
        return StoredReceipt(self._ledger.add_to_batch(receipt), receipt)

    def write_reuse(self, asked: AskedQuestion, slot: Slot, source: str) -> StoredReceipt:
        """The first receipt of a slot that reuses a trial. Its tool calls are scanned again."""
        receipt = reusing(asked, slot, source, self._store)
        found = self._scan(self._store.read(receipt.trajectory), slot.task) if receipt.trajectory else ()
        receipt = replace(receipt, flags=tuple(sorted({*receipt.flags, *found})))
        return StoredReceipt(self._ledger.add_to_batch(receipt), receipt)

    def write_grading(
        self, asked: AskedQuestion, slot: Slot, last: StoredReceipt, result: TrialResult, elapsed_ms: int
    ) -> StoredReceipt:
        """What became of grading the output of `last`. `elapsed_ms` is the time that the grading took."""
        before = last.receipt
        files = before.files
        if not result.ungraded:  # what the verifier added to RSIS_OUTPUT is kept too
            with suppress(BadInput, OSError):
                files = self._output_files(result.files) or files
        receipt = replace(
            before,
            question=asked.id,  # two questions can share a slot
            slot=slot,
            grades=before.grades or last.id,
            files=files,
            elapsed_ms=before.elapsed_ms + (0 if result.ungraded else elapsed_ms),
            verifier_usage=_added(before.verifier_usage, result.verifier_usage),
            **self._grade(result, before.failed_gradings or 0),
        )
        return StoredReceipt(self._ledger.add_to_batch(receipt), receipt)

    def _grade(self, result: TrialResult, failed_before: int) -> dict[str, Any]:
        """The fields of a receipt that each grading sets."""
        faults = tuple(Fault(fault.source, self._secrets.mask_text(fault.detail)) for fault in result.faults)
        return {
            "reward": result.reward,
            "metric": result.metric,
            "metrics": {self._secrets.mask_text(k): repr(v) for k, v in result.metrics.items()} or UNSET,
            "against": result.against or UNSET,
            "feedback": self._blob(result.feedback.encode(errors="replace")),
            "faults": faults,
            "ungraded": result.ungraded or UNSET,
            "failed_gradings": failed_before + bool(result.ungraded and faults) or UNSET,
        }

    def _blob(self, data: bytes | None) -> str | None:
        return self._store.put_bytes(self._secrets.mask(data)) if data else None

    def _environment(self, left: EnvironmentResult) -> EnvironmentRun:
        masked = {self._secrets.mask_text(k): self._secrets.mask(v) for k, v in (left.state or {}).items()}
        files = {path: File(self._store.put_bytes(data), "file", len(data)) for path, data in masked.items()}
        state = None if left.state is None else self._store.put(Tree(files))
        return EnvironmentRun(state, self._blob(left.log), left.usage)

    def _output_files(self, folder: Path | None) -> str | None:
        if not (folder and (found := output_files(folder))):
            return None
        files = {self._secrets.mask_text(name): self._file(file) for name, file in found.items()}
        return self._store.put(Tree(files))

    def _file(self, file: Found) -> File:
        if not self._secrets:
            blob, size = self._store.put_file(file.path)
            return File(blob, file.mode, size)
        with tempfile.NamedTemporaryFile() as masked:
            masked.writelines(self._secrets.mask_stream(file_chunks(file.path)))
            masked.flush()
            blob, size = self._store.put_file(Path(masked.name))
        return File(blob, file.mode, size)


def _added(first: Usage | None, second: Usage | None) -> Usage | None:
    if not (first and first.calls and second and second.calls):
        return first if first and first.calls else second or first
    pairs = zip(astuple(first), astuple(second), strict=True)
    totals: list[Any] = [None if None in pair else sum(pair) for pair in pairs]
    return Usage(*totals)
