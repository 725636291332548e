"""Forged charges, which would make a campaign look cheaper or dearer than it was."""

from rsistore.records.charges import Charge
from rsistore.records.events import Merged, Recorded
from support.ledgers import refused


def listed(ledger, tokens, settles=None):
    return Recorded((), 0, charges=(ledger.put(Charge("harness", "nonce", tokens, None, settles)),))


def reserve(ledger):
    ledger.add(event := listed(ledger, 1000))
    return event.charges[0]


@refused("an earlier listing of a charge")
def test_a_charge_listed_twice(ledger):
    return Recorded((), 0, charges=(reserve(ledger),))


@refused("an earlier listing of a charge")
def test_a_charge_listed_again_by_a_merge(ledger):
    return Merged((), (), charges=(reserve(ledger),))


@refused("an open reservation")
def test_the_settling_of_a_reservation_that_was_never_listed(ledger):
    return listed(ledger, 10, settles=listed(ledger, 1000).charges[0])


@refused("an open reservation")
def test_a_reservation_settled_twice(ledger):
    reservation = reserve(ledger)
    ledger.add(listed(ledger, 10, settles=reservation))
    return listed(ledger, 20, settles=reservation)
