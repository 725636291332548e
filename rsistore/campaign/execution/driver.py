"""The one loop behind `run`, `judge`, `holdout` and every resume: ask the gate, run what is missing."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, islice
from queue import Empty, SimpleQueue
from typing import Literal

from rsistore.campaign.execution.earlier_trials import EarlierTrials
from rsistore.campaign.execution.receipts import StoredReceipt
from rsistore.campaign.execution.rejections import ENOUGH_TASKS, RejectionTally
from rsistore.campaign.execution.session import Session
from rsistore.errors import RsisError, Stopped
from rsistore.experiment.handle import Progress
from rsistore.gates.base import Gate, Need, Outcome
from rsistore.gates.betting.draws import drawn_index
from rsistore.gates.sweep import Sweep
from rsistore.records.base import DOLLAR, record_id
from rsistore.records.events import Decided
from rsistore.records.plans import HOLDOUT, RUN, suite_of
from rsistore.records.trials import EVAL, Decision, Receipt, Slot
from rsistore.rules import protocol
from rsistore.rules.accounts import is_finished
from rsistore.rules.questions import AskedQuestion
from rsistore.store.objects import Store
from rsistore.store.scratch import remove_folder
from rsistore.trials.base import TrialResult, TrialSpec
from rsistore.trials.environment import end_of_log
from rsistore.trials.stored import grading_of

ATTEMPTS = 2  # at a slot that infrastructure fails, by one command
_MOST_PAUSES = 3  # that may interrupt one slot's trial, in one command
BATCH_SECONDS = 1
_POLL_SECONDS = 0.1
_RUN_AGAIN = "mend the cause and run the command again; no score was given, and finished trials are kept"


def decide(session: Session, asked: AskedQuestion) -> tuple[str, Decision]:
    """The question's recorded decision, or else a new one from the trials that it still needs."""
    ledger = session.ledger
    if not (decision_id := asked.decision_id):
        Driver(session, asked, asked.gate).drive()
        decision = protocol.replay(asked)
        assert decision, "the driver has filled every slot that the gate reads"
        decision_id = record_id(decision)
        sign_off = protocol.sign_off_for(protocol.started(ledger.state), asked, decision_id, decision)
        if sign_off:
            session.recheck_plan()
        ledger.store.put(decision)
        ledger.append(Decided(decision_id, sign_off))
        session.meter.set_aside = session.holdout_trials()
    return decision_id, ledger.store.get(decision_id, Decision)


class Driver:
    """Fills the slots of one question. Slots go by their key, since two slots can share a trial."""

    def __init__(self, session: Session, asked: AskedQuestion, gate: Gate, *, fresh: bool = False) -> None:
        self._session, self._asked, self._gate = session, asked, gate
        self._earlier = None if fresh else EarlierTrials(session.ledger, asked, session.live.tasks)
        self._outcomes: dict[str, Outcome] = {}
        self._filled: dict[str, Receipt] = {}
        self._waiting: dict[str, list[Slot]] = defaultdict(list)  # to be compared with the slot of that key
        self._attempts: dict[str, int] = {}
        self._failures: Counter[str] = Counter()
        self._failed: dict[str, Receipt] = {}
        self._running: dict[str, Slot] = {}
        self._ungraded: dict[str, StoredReceipt] = {}  # the last receipts of outputs that await a grade
        self._kept_ms: dict[str, int] = {}  # how long each trial in flight had run when its output was stored
        self._reports: SimpleQueue[Callable[[], tuple[str, Slot] | None]] = SimpleQueue()
        self._over = False
        self._key = cache(asked.key)
        self._stopped: Stopped | None = None
        self._pauses: Counter[str] = Counter()
        self._suspects: set[str] = set()
        trees = {arm.tree for arm in asked.question.arms[: asked.compared]}
        self._rejections = RejectionTally(session.ledger.store, trees, sealed=asked.question.stage == HOLDOUT)
        self._most = gate.most_trials(asked.case)

    def drive(self) -> None:
        """Run trials until the gate has all that it needs. Raises Stopped if it cannot have it."""
        steps = self._gate.steps(self._asked.case)
        try:
            need = next(steps)
            while True:
                self._fill(need)
                need = steps.send([self._outcomes[self._key(slot)] for slot in need.slots])
        except StopIteration:
            if outage := self._all_rejected(1):
                raise outage from None
        except Stopped:
            raise
        except BaseException:
            if self._running:
                self._session.runner.interrupt()
            raise
        finally:
            try:
                self._finish_running()
            finally:
                self._over = True

    def _finish_running(self) -> None:
        """What is in flight is paid for, so it may finish, even if some of it ends in an error."""
        failure = None
        while self._running:
            try:
                self._collect()
            except (RsisError, OSError) as error:  # a full disk, or a terminal that has gone
                failure = failure or error
        self._session.receipts.list_batch()
        self._session.experiment.observer.progress(None)
        if failure:
            raise failure

    def _fill(self, need: Need) -> None:
        missing = {key: slot for slot in need.slots if not self._is_filled(key := self._key(slot), slot)}
        if not missing:
            return
        jobs = self._session.runner.jobs
        slots = self._in_starting_order(missing.values())
        queue = deque(sorted(slots, key=lambda slot: self._key(slot) not in self._ungraded))
        ahead = islice(self._in_starting_order(need.ahead), 2 * (jobs - 1))
        while missing:
            self._watch()
            while len(self._running) < jobs and self._may_start(queue[0] if queue else None):
                if not (slot := queue.popleft() if queue else next(ahead, None)):
                    break
                self._start(slot)
            if not self._running:
                raise self._stopped or self._outage(next(key for key in missing if key in self._failed))
            for key, slot in self._collect():
                if key in self._outcomes:
                    missing.pop(key, None)
                    queue.extendleft(one for one in self._waiting.pop(key, ()) if self._key(one) in missing)
                elif key in missing and self._failures[key] < ATTEMPTS:
                    queue.appendleft(slot)
                elif key in missing and not self._session.close_failed:
                    self._stopped = self._stopped or self._outage(key)
            if not self._stopped and not self._running and not queue and missing:
                queue.extend(slot for key, slot in missing.items() if self._failures[key] < ATTEMPTS)

    def _in_starting_order(self, slots: Iterable[Slot]) -> Iterator[Slot]:
        """Under a `goal`, a coin says which arm starts first, since the next may find a cache warm."""
        for (draw, task), arms in groupby(slots, lambda slot: (slot.draw, slot.task)):
            is_raw = self._asked.plan.suites[suite_of(task)].goal
            swap = is_raw and drawn_index(f"{self._asked.case.seed}/order/{task}", draw, 2)
            yield from list(arms)[:: -1 if swap else 1]

    def _is_filled(self, key: str, slot: Slot) -> bool:
        if key not in self._attempts:
            known = self._asked.slot_state(slot)
            self._attempts[key] = known.attempts if known else 0
            if filled := self._asked.filled(slot):
                self._outcomes[key], self._filled[key] = self._gate.classify(filled[1]), filled[1]
                self._rejections.add(filled[1])
            elif known and known.ungraded:
                last = self._session.ledger.store.get(known.receipt, Receipt)
                self._ungraded[key] = StoredReceipt(known.receipt, last)
            elif not known and self._earlier and (source := self._earlier.reusable(slot)):
                self._reuse(key, slot, source)
        return key in self._outcomes

    def _reuse(self, key: str, slot: Slot, source: str) -> None:
        written = self._session.receipts.write_reuse(self._asked, slot, source)
        self._attempts[key] = 1
        if written.receipt.ungraded:
            self._ungraded[key] = written
        else:
            self._outcomes[key] = self._gate.classify(written.receipt)

    def _may_start(self, slot: Slot | None) -> bool:
        """A trial whose output is stored has been counted already."""
        if not self._stopped and not (slot and self._key(slot) in self._ungraded):
            if len(self._running) >= self._session.models.most_calls:
                return False
            try:
                self._session.meter.check_trial(len(self._running.keys() - self._ungraded.keys()))
            except Stopped as stopped:
                if self._running:  # one of them may yet be what the gate needs
                    return False
                self._stopped = stopped
        return not self._stopped

    def _start(self, slot: Slot) -> None:
        key = self._key(slot)
        if not (key in self._running or self._is_filled(key, slot) or self._failures[key] >= ATTEMPTS):
            asked, task = self._asked, self._asked.tasks[slot.task]
            against = self._against(slot)
            if last := self._ungraded.get(key):
                if against == "later" and (reference := asked.reference_slot(slot)):
                    self._waiting[self._key(reference)].append(slot)
                    return
                trial = grading_of(self._session.ledger.store, last.receipt, task)
            else:
                tree = asked.question.arms[slot.arm].tree
                keep = partial(self._keep, key, self._attempts[key])
                # `judge --reuse` takes the trials of `eval`, and a deterministic trial serves every question.
                compared = asked.question.stage != RUN or asked.plan.harness.deterministic
                trial = TrialSpec(tree, task, asked.seed(slot), keep=keep, compared=compared)
            future = self._session.runner.submit(trial._replace(against=against))
            self._running[key] = slot
            future.add_done_callback(lambda done: self._reports.put(partial(self._end, key, done)))

    def _against(self, slot: Slot) -> Receipt | Literal["itself", "later"] | None:
        """What a pairwise judge compares the slot's output with."""
        if not (reference := self._asked.reference_slot(slot)):
            return None
        if reference == slot:
            return "itself"
        return self._filled[key] if self._is_filled(key := self._key(reference), reference) else "later"

    def _keep(self, key: str, attempt: int, result: TrialResult) -> None:
        """Called on a trial's thread, which waits until the driver's has stored the output."""
        output, stored = replace(result, faults=[]), Future[None]()

        def store() -> None:
            try:
                if key in self._running and self._attempts[key] == attempt:  # or its worker was lost
                    self._store(key, self._running[key], output)
                    self._kept_ms[key] = output.elapsed_ms
            finally:
                stored.set_result(None)

        self._reports.put(store)
        while not wait([stored], _POLL_SECONDS).done:
            if self._over:
                return
        self._session.ledger.store.sync()

    def _watch(self) -> None:
        """Ctrl-C and the end of the hours stop the trials in flight too."""
        try:
            self._session.check_running()
        except Stopped as stopped:
            self._stopped = stopped
            self._session.runner.interrupt()

    def _collect(self) -> list[tuple[str, Slot]]:
        """Wait a moment, and store what has ended. So a receipt is in the pack before its worker goes on."""
        ended: list[tuple[str, Slot]] = []
        with suppress(Empty):
            while True:
                if trial := self._reports.get(block=not ended, timeout=_POLL_SECONDS)():
                    ended.append(trial)
        if not ended:
            self._watch()
        self._session.receipts.list_batch(after_seconds=BATCH_SECONDS)
        spent = self._session.meter.spent
        usd = spent.nano_usd / DOLLAR if spent.calls and not spent.unpriced_calls else None
        progress = Progress(self._asked.question.stage, len(self._outcomes), self._most, usd)
        self._session.experiment.observer.progress(progress)
        return ended

    def _end(self, key: str, future: Future[TrialResult]) -> tuple[str, Slot]:
        slot = self._running.pop(key)
        result = future.result()
        try:
            self._stopped = self._stopped or result.stopped
            if key in self._ungraded:
                result.ungraded = result.reward is None  # also if its worker was lost
            if key not in self._ungraded or not result.ungraded or result.faults:  # or nothing has changed
                self._store(key, slot, result)
        finally:
            self._kept_ms.pop(key, None)
            if result.files:
                remove_folder(result.files)
        return key, slot

    def _write(self, key: str, slot: Slot, result: TrialResult) -> Receipt:
        session, last = self._session, self._ungraded.get(key)
        if last and result.ending != "closed":
            grading_ms = max(result.elapsed_ms - self._kept_ms.get(key, 0), 0)
            written = session.receipts.write_grading(self._asked, slot, last, result, grading_ms)
        else:
            written = session.receipts.write(self._asked, slot, self._attempts[key], result)
            self._attempts[key] += 1
            session.ran += is_finished(written.receipt)
        session.meter.count(written.receipt)
        if written.receipt.ungraded:
            self._ungraded[key] = written
        elif last:
            del self._ungraded[key]
        return written.receipt

    def _store(self, key: str, slot: Slot, result: TrialResult) -> None:
        session, receipt = self._session, self._write(key, slot, result)
        outcome = self._gate.classify(receipt)
        session.outcomes[outcome.kind] += 1
        if outcome.fills_slot:
            self._outcomes[key], self._filled[key] = outcome, receipt
            self._rejections.add(receipt)
            self._stopped = self._stopped or self._all_rejected(ENOUGH_TASKS)
        elif outcome.kind == "interrupted":
            self._pauses[key] += 1
            if self._pauses[key] >= _MOST_PAUSES and not self._stopped:
                message = f"rsis was paused {_MOST_PAUSES} times while task {slot.task} ran"
                self._stopped = Stopped("interrupted", message, _RUN_AGAIN)
        elif outcome.kind == "infra":
            if not self._is_rate_limited(receipt):
                self._failures[key] = ATTEMPTS if result.suspect else self._failures[key] + 1
            if result.suspect:
                self._suspects.add(key)
            self._failed[key] = receipt
            if session.close_failed and self._failures[key] == ATTEMPTS:
                self._store(key, slot, TrialResult(result.isolation, result.started_ms, ending="closed"))

    def _all_rejected(self, least_tasks: int) -> Stopped | None:
        is_comparison = self._asked.compared > 1 and not self._session.close_failed
        return self._rejections.outage(least_tasks) if is_comparison else None

    def _is_rate_limited(self, receipt: Receipt) -> bool:
        """Such a trial was never answered, so it cost nothing and no result of it chooses its retry."""
        unanswered = receipt.usage is not None and not receipt.usage.calls
        by_provider = {fault.source for fault in receipt.faults} == {"provider"}
        return unanswered and by_provider and self._session.models.busy

    def _outage(self, key: str) -> Stopped:
        receipt = self._failed[key]
        cause = receipt.faults[0].detail if receipt.faults else "an outage"
        message = f"task {receipt.slot.task} {'failed' if key in self._suspects else 'failed twice'}: {cause}"
        store, sealed = self._session.ledger.store, self._asked.question.stage == HOLDOUT
        if not sealed and (said := _last_words(store, receipt)):
            message += f": {said}"
        hint = _RUN_AGAIN
        if receipt.ungraded:
            hint += "; this trial's output is stored, so only its verifier runs again"
        if (receipt.ungraded or key in self._suspects) and self._asked.question.stage not in (RUN, EVAL):
            hint += "; if the harness is the cause, `--close-failed` counts the trial against the candidate"
        return Stopped("infra", message, hint)


def _last_words(store: Store, receipt: Receipt) -> str:
    """Of whatever failed."""
    if receipt.environment and receipt.faults and receipt.faults[0].source == "environment":
        return end_of_log(store.text(receipt.environment.log))
    log = (store.text(receipt.feedback) or store.text(receipt.stderr)).strip()
    return log.splitlines()[-1][:300] if log else ""


def swept(
    session: Session, asked: AskedQuestion, sweep: Sweep, *, fresh: bool = False
) -> list[tuple[str, Receipt]]:
    """The receipts of a sweep, with their ids. Trials that are missing are run first."""
    Driver(session, asked, sweep, fresh=fresh).drive()
    return [filled for slot in sweep.slots(asked.case) if (filled := asked.filled(slot))]
