"""`rsis redact`: remove blobs for good, under a signed entry."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from rsistore.errors import BadInput
from rsistore.exchange.sync.pulling import INCOMING
from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import own_keys, redacted_by
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import names_of, tree_of
from rsistore.ledger.writer import TORN, Ledger
from rsistore.records import events
from rsistore.records.base import Kind, short
from rsistore.store.objects import Store
from rsistore.store.secrets import Secrets
from rsistore.upkeep.gc import repack, spared_blobs
from rsistore.upkeep.repair import DAMAGED


class Redaction(Struct, frozen=True):
    """`entry` is null if nothing was recorded. `warnings` say where else the content may still be."""

    blobs: list[str]
    entry: str | None
    warnings: list[str]


def redact(
    experiment: Experiment, blobs: Sequence[str], secrets: Secrets, reason: str, *, dry_run: bool = False
) -> Redaction:
    """Remove these blobs, and every other that holds one of `secrets`."""
    with experiment.writing() as ledger:
        store, entry = ledger.store, None
        for blob in blobs:
            if (kind := store.kind_of(blob)) and kind != Kind.BLOB:
                hint = "name a file as REV:PATH, or an output by the id that `rsis show --json` gives"
                raise BadInput(
                    "not_a_blob", f"{short(blob)} is a {kind.label}; only a blob can be redacted", hint
                )
        holders = list(_holders(store, secrets))
        named = {*blobs, *(holder for holder in holders if store.kind_of(holder) == Kind.BLOB)}
        present = sorted(blob for blob in named if store.absence(blob) != "redacted")
        warnings = [*_records_warning(store, holders), *_harness_warnings(ledger, present)]
        warnings += _old_packs_warning(experiment)
        if present and not dry_run:
            entry = ledger.append(events.Redacted(tuple(present), secrets.mask_text(reason.strip())))
            _leave_out_redacted(experiment, ledger, own_keys(experiment.home))
        if not dry_run:
            _remove_leftovers(experiment)
        return Redaction(present, entry, warnings)


def follow_redactions(experiment: Experiment, trusted_keys: Collection[str]) -> list[str]:
    """Remove what trusted teammates redacted. Returns the blobs that others redacted, which stay."""
    with experiment.reading() as history:
        store, spared = history.store, spared_blobs(history, trusted_keys)
        redacted = redacted_by((entry for entry, _ in history.redactions()), trusted_keys)
        held = any(blob in store and not store.absence(blob) for blob in redacted)
    if held:
        with experiment.writing() as ledger:
            _leave_out_redacted(experiment, ledger, trusted_keys)
            _remove_leftovers(experiment)
        for warning in _old_packs_warning(experiment):
            experiment.observer.warn(warning)
    return spared


def _leave_out_redacted(experiment: Experiment, ledger: Ledger, trusted_keys: Collection[str]) -> None:
    experiment.observer.activity("repacking")
    repack(experiment.folder, ledger, trusted_keys, thorough=bool(ledger.store.preface.dictionaries))


def _old_packs_warning(experiment: Experiment) -> Iterator[str]:
    if (experiment.folder / DAMAGED).exists():
        yield f"the old packs in .rsis/{DAMAGED} were not searched: delete them"


def _remove_leftovers(experiment: Experiment) -> None:
    for leftovers in (TORN, INCOMING):
        with suppress(FileNotFoundError):
            shutil.rmtree(experiment.folder / leftovers)


def _holders(store: Store, secrets: Secrets) -> Iterator[str]:
    for object_id in store.starting_with("") if secrets else ():
        kind = store.kind_of(object_id)
        if kind and not store.absence(object_id) and secrets.occur_in(store.stream(object_id, kind)):
            yield object_id


def _records_warning(store: Store, holders: Sequence[str]) -> Iterator[str]:
    for holder in holders:
        if (kind := store.kind_of(holder)) and kind != Kind.BLOB:
            yield f"{kind.label} {short(holder)} holds the value too, and stays: a record cannot be redacted"


def _harness_warnings(history: History, blobs: Sequence[str]) -> Iterator[str]:
    names, removed = names_of(history), set(blobs)
    for name in ("HEAD", "H0", "last_kept"):
        files = tree_of(history, names[name]).files if name in names else {}
        if paths := [path for path, file in files.items() if file.blob in removed]:
            yield f"without {paths[0]}, {name} cannot be run or restored"
