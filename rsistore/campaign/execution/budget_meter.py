"""The budget in force while a command runs. Harness, verifier and proposer all draw on it."""

import os
import threading
from collections.abc import Callable

from msgspec.structs import replace

from rsistore.errors import Stopped
from rsistore.experiment.budget import HOUR_MS, amount, cost_of
from rsistore.gateway.meter import CallCost, Role
from rsistore.ledger.writer import Ledger
from rsistore.records.base import DOLLAR
from rsistore.records.charges import Charge
from rsistore.records.settings import Budget
from rsistore.records.trials import Receipt
from rsistore.rules.accounts import with_charge, with_trial
from rsistore.rules.state import Spent

_GUESSED_CALLS = 10  # in a trial, each at its worst case, until one has been measured


class BudgetMeter:
    """Counts what is spent, and refuses more. It holds back the cost of the holdout's `set_aside` trials."""

    def __init__(
        self, ledger: Ledger, budget: Budget, set_aside: int, jobs: int, clock: Callable[[], float]
    ) -> None:
        self.budget, self._clock = budget, clock
        self._ledger, self.set_aside, self._jobs = ledger, set_aside, jobs
        self._spent = ledger.state.summary.spent
        self._open: dict[str, Charge] = {}
        self._dearest: CallCost | None = None  # of the worst cases of trials' calls
        self._lock = threading.Lock()
        self._began = clock()
        self.out_of_time = False

    @property
    def spent(self) -> Spent:
        running_ms = round((self._clock() - self._began) * 1000)
        return replace(self._spent, elapsed_ms=self._spent.elapsed_ms + running_ms)

    def count(self, receipt: Receipt) -> None:
        with self._lock:
            self._spent = with_trial(self._spent, receipt)

    def check_trial(self, in_flight: int) -> None:
        """Raises Stopped if one more trial may not start."""
        if self.budget.trials and self._spent.trials + in_flight + self.set_aside >= self.budget.trials:
            raise self._used_up("trials", self._spent.trials + in_flight, self.set_aside)
        with self._lock:
            spent, dearest, reserved = self._spent, self._dearest, list(self._open.values())
        if self.budget.usd:
            used = spent.nano_usd - sum(charge.nano_usd or 0 for charge in reserved)
            call = dearest and (dearest.nano_usd or 0)
            self._check_room("usd", DOLLAR, used, spent.metered_nano_usd, call, in_flight)
        if self.budget.tokens:
            used = spent.tokens - sum(charge.tokens for charge in reserved)
            self._check_room("tokens", 1, used, spent.metered_tokens, dearest and dearest.tokens, in_flight)

    def _check_room(
        self, key: str, unit: int, used: int, measured: int, call: int | None, in_flight: int
    ) -> None:
        """Every trial that starts should finish, or the budget is spent on nothing.

        One may start if the mean trial fits. Beside others, each needs room for a call's worst case too.
        """
        trials = self._spent.metered_trials
        mean = measured // trials if trials else 0
        room = getattr(self.budget, key) * unit - used - self.set_aside * mean
        if not in_flight:
            fits = mean <= room
        elif call is None and not self._spent.trials:
            fits = False  # the first call will show what calls may cost
        else:
            fits = (in_flight + 1) * (mean + (call or 0) * (1 if trials else _GUESSED_CALLS)) <= room
        if not fits:
            raise self._used_up(key, used / unit, self.set_aside * mean / unit, trial=mean / unit)

    def check_time(self) -> None:
        if self.budget.hours:
            kept = (cost_of(self.set_aside, self._spent, self._jobs).seconds or 0) / 3600
            if (hours := self.spent.elapsed_ms / HOUR_MS) + kept >= self.budget.hours:
                self.out_of_time = True
                raise self._used_up("hours", hours, kept)

    def reserve(self, role: Role, worst_case: CallCost) -> str | None:
        charge = Charge(role, os.urandom(8).hex(), *worst_case)
        with self._lock:
            if role != "proposer":
                self._dearest = max(
                    self._dearest or worst_case, worst_case, key=lambda c: (c.nano_usd or 0, c.tokens)
                )
            if stopped := self._overdraft(worst_case):
                if self._open:
                    return None
                raise stopped
            reservation = self._ledger.add_to_batch(charge)
            self._spent = with_charge(self._spent, charge, None)
            self._open[reservation] = charge
        self._ledger.store.sync()
        return reservation

    def settle(self, reservation: str, actual: CallCost | None) -> None:
        with self._lock:
            reserved = self._open.pop(reservation)
            if actual is not None:
                charge = Charge(reserved.role, reserved.nonce, *actual, settles=reservation)
                self._ledger.add_to_batch(charge)
                self._spent = with_charge(self._spent, charge, reserved)

    def _overdraft(self, call: CallCost) -> Stopped | None:
        spent, budget = self._spent, self.budget
        kept = cost_of(self.set_aside, spent, self._jobs)
        kept_usd, kept_tokens = kept.usd or 0, kept.tokens or 0
        if (
            budget.usd
            and call.nano_usd
            and spent.nano_usd + call.nano_usd + kept_usd * DOLLAR > budget.usd * DOLLAR
        ):
            return self._used_up("usd", spent.nano_usd / DOLLAR, kept_usd, call.nano_usd / DOLLAR)
        if budget.tokens and spent.tokens + call.tokens + kept_tokens > budget.tokens:
            return self._used_up("tokens", spent.tokens, kept_tokens, call.tokens)
        return None

    def _used_up(self, key: str, spent: float, kept: float, call: float = 0, trial: float = 0) -> Stopped:
        limit = float(getattr(self.budget, key))
        wanted = f"a call that may take {amount(key, call)}" if call else "more"
        wanted = f"a trial of about {amount(key, trial)}" if trial else wanted
        message = f"the budget of {amount(key, limit)} cannot pay for {wanted}: {amount(key, spent)} spent"
        if kept:
            message += f", and {amount(key, kept)} set aside for the holdout"
        amend = "run `rsis amend`, " if self._ledger.state.summary.campaign else ""
        hint = f"raise `budget.{key}` in rsis.toml, {amend}and run the command again"
        if call > spent:
            hint += "; a call is reckoned at its longest reply, which the model's `max_tokens` sets"
        return Stopped("budget", message, hint)
