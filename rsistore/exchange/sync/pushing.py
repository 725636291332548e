"""Sending a remote the entries that it lacks."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from rsistore.audit.bounds import check_bounds
from rsistore.campaign.planning.seal import enrol
from rsistore.errors import BadInput, Damaged, Refused
from rsistore.exchange.sync.bundles import absence_of, frames_of
from rsistore.exchange.sync.remotes import PushStep, Remote, chosen_address, remember
from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import own_keys, redacted_by
from rsistore.ledger.places import DAMAGED_HINT, Place
from rsistore.ledger.reach import reachable
from rsistore.ledger.reader import History
from rsistore.records.base import short
from rsistore.store.frames import Absence


class Pushed(Struct, frozen=True):
    """`entries` and `bytes` are what was sent. `behind` counts the remote's entries that this store lacks."""

    remote: str
    head: str
    entries: int
    bytes: int
    behind: int


def push(experiment: Experiment, to: str | None = None, *, set_default: bool = False) -> Pushed:
    """It takes no lock, so a running campaign can be pushed as far as it has come."""
    if experiment.folder.is_file():
        raise BadInput("bundle", "a bundle cannot be pushed", "make a store of it with `rsis clone`")
    address = chosen_address(experiment.folder, to)
    with experiment.reading() as history:
        if Path(address).resolve().is_relative_to(experiment.folder.resolve()):
            raise BadInput("remote", f"{address} is inside the store", "give a folder elsewhere")
        place, entries = Place.made(address, experiment.environ), history.state.entries.below()
        sent, lost_at = 0, None
        while True:  # a second round only follows a lost race
            remote = Remote(place)
            check_related(remote.store_id, history, address)
            shared, theirs = remote.beyond(history.state)
            if theirs and entries[shared:]:
                raise diverged(address, shared, len(entries) - shared, len(theirs))
            if shared == lost_at and not theirs:
                raise Damaged("malformed", f"the steps at {address} do not follow one another", DAMAGED_HINT)
            won, lost_at = shared == len(entries), shared
            if not won:
                experiment.observer.activity("finding what is missing")
                _, objects = _groups(history, entries[:shared], entries[shared:])
                won = remote.append_if_at(
                    shared, _uploaded(experiment, remote, history, entries[shared:], objects)
                )
            if won and not theirs and history.state.summary.redactions:
                _purge_redacted(experiment, remote, history)
            sent += remote.sent
            if won:
                break
        # Once the holdout can open, enrolling would turn an empty mount point into a witness that allows it.
        if (campaign := history.state.summary.campaign) and not campaign.frozen_candidate:
            enrol(experiment, history, again=True)
    remember(experiment.folder, address, replace=set_default)
    return Pushed(address, (theirs or entries)[-1], len(entries) - shared, sent, len(theirs))


def check_related(their_store: str | None, history: History, address: str) -> None:
    if their_store and their_store != (own := history.state.summary.store):
        message = f"{address} holds another experiment: its store is {short(their_store)}, not {short(own)}"
        raise Refused("unrelated", message, "a remote holds one store; give another place, or clone that one")


def diverged(address: str, shared: int, own: int, theirs: int) -> Refused:
    message = (
        f"the histories have diverged: after entry {shared - 1:,}, this store has {own:,} of its own,"
        f" and {address} has {theirs:,}"
    )
    return Refused("diverged", message, "run `rsis pull --merge`, then `rsis push`; every trial is kept")


def _groups(history: History, *ranges: Sequence[str]) -> Iterator[list[tuple[str, Absence | None]]]:
    """For each run of entries, what it reaches and those before it do not."""
    seen: set[str] = set()
    for entries in ranges:
        yield [(one, absence_of(history, one)) for one in reachable(history.store, entries, seen)]


def _uploaded(
    experiment: Experiment,
    remote: Remote,
    history: History,
    entries: Sequence[str],
    objects: Sequence[tuple[str, Absence | None]],
) -> PushStep:
    with tempfile.TemporaryFile(dir=experiment.folder) as pack:
        pack.writelines(frames_of(history.store, objects))
        pack.flush()
        check_bounds(pack.fileno())  # what nobody could pull is not pushed
        parts = remote.upload(pack.fileno(), experiment.observer.activity)
    summary = history.state.summary
    return PushStep(summary.format, summary.store or "", tuple(entries), parts, _redacted(objects))


def _purge_redacted(experiment: Experiment, remote: Remote, history: History) -> None:
    """Only once the entry that redacts is there, or the remote would not verify in between."""
    trusted = redacted_by((entry for entry, _ in history.redactions()), own_keys(experiment.home))
    steps = [remote.step(start) for start in remote.starts]
    groups = _groups(history, *(step.entries for step in steps))
    for start, step, objects in zip(remote.starts, steps, groups, strict=True):
        if _redacted(objects) > step.redacted and any(one in trusted for one, _ in objects):
            remote.rewrite(start, _uploaded(experiment, remote, history, step.entries, objects))


def _redacted(objects: Sequence[tuple[str, Absence | None]]) -> int:
    return sum(absence == "redacted" for _, absence in objects)
