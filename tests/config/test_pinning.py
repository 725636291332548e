"""What is stored of rsis.toml stays the same when the file gains a key."""

from msgspec import UNSET, UnsetType

from rsistore.config.keys import HoldoutConfig
from rsistore.records.base import encode
from rsistore.records.settings import HoldoutSettings


class LaterTable(HoldoutConfig, frozen=True):
    colour: str = "blue"  # which no plan needs
    order: str = "sorted"


class LaterRecord(HoldoutSettings, frozen=True):
    order: str | UnsetType = UNSET


def test_a_new_key_changes_the_stored_bytes_only_if_it_is_pinned_and_set():
    before = encode(HoldoutConfig(repeats=2).pin_as(HoldoutSettings))

    assert encode(LaterTable(repeats=2, colour="red").pin_as(LaterRecord)) == before
    assert LaterTable(order="random").pin_as(LaterRecord).order == "random"
