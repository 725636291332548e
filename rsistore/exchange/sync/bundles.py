"""A store's whole history as one file, and that file read as an experiment."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from msgspec import Struct

from rsistore.audit.bounds import check_bounds
from rsistore.audit.covers import FRESH_COPY_HINT, Cover, contents_of, replayed_bundle
from rsistore.config.keys import Config
from rsistore.errors import BadInput, Damaged, Refused
from rsistore.exchange.sync.withholding import Sort, blobs_to_withhold, with_what_quotes
from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import own_signer
from rsistore.ledger.reach import reachable
from rsistore.ledger.reader import History
from rsistore.ledger.witness import Witness, standing
from rsistore.ledger.writer import Ledger, now_ms, rollback_message
from rsistore.records.base import Kind, object_id
from rsistore.store import frames
from rsistore.store.objects import Store


class Bundled(Struct, frozen=True):
    """`withheld_sorts` names the sorts of content that are left out, and `withheld_blobs` counts them."""

    file: str
    bytes: int
    head: str
    entries: int
    objects: int
    withheld_sorts: list[Sort]
    withheld_blobs: int
    signer: str
    campaigns: int = 0


class Bundle(Experiment):
    """An experiment whose `root` is a bundle's file. It can only be read, and only if it is intact."""

    @property
    def folder(self) -> Path:
        return self.root

    @contextmanager
    def reading(self) -> Iterator[History]:
        with replayed_bundle(self.root) as (_, replay):
            replay.check_format()
            if replay.problems:
                raise Damaged(replay.problems[0].kind, replay.problems[0].message, FRESH_COPY_HINT)
            yield History(replay.store)

    def writing(self, *, lengthy: bool = False, create: bool = False) -> AbstractContextManager[Ledger]:
        raise Refused("bundle", f"{self.root.name} is a bundle, which can only be read", self._hint)

    def config(self) -> Config:
        raise BadInput("bundle", f"{self.root.name} is a bundle, which has no work folder", self._hint)

    @property
    def _hint(self) -> str:
        return f"`log`, `show` and `report` read it; to run it again, `rsis init DIR --from {self.root.name}`"


def bundle(experiment: Experiment, path: Path, withhold: Collection[Sort] = ()) -> Bundled:
    """It takes no lock: it holds the entries that were there when it began."""
    _check_destination(experiment, path)
    signer, sorts = own_signer(experiment.home), with_what_quotes(withhold)
    with closing(Witness(experiment.home)) as witness:
        heads = witness.heads()  # before the store, or a command that is running would seem to be ahead
    with experiment.reading() as history:
        store, summary = history.store, history.state.summary
        found = standing(history.state, heads.get(summary.store or ""))
        if found in ("behind", "forked") and not isinstance(experiment, Bundle):
            experiment.observer.warn(f"{rollback_message(found)}; the bundle will lack what the store lacks")
        experiment.observer.activity("gathering the evidence")
        ids = list(reachable(store, history.state.entries.below()))
        hidden, kept = blobs_to_withhold(store, ids, sorts)
        objects = [(one, absence_of(history, one) or ("withheld" if one in hidden else None)) for one in ids]
        withheld = sum(absence == "withheld" for _, absence in objects)
        if withheld and not sorts:
            raise BadInput(
                "bundle", "this bundle withholds content", "name what to withhold, or copy the file"
            )
        cover = Cover(
            summary.format, summary.tip or "", contents_of(objects), tuple(sorts), now_ms(), signer.public_key
        )
        signed = cover.signed_by(signer)
        experiment.observer.activity(f"writing {path.name}")
        with _replacing(path) as draft, draft.open("w+b") as file:
            file.writelines(frames.object_frames(Kind.BLOB, object_id(Kind.BLOB, signed), [signed]))
            file.writelines(frames_of(store, objects))
            file.flush()
            os.fsync(file.fileno())
            check_bounds(file.fileno())
    if "tasks" in sorts:
        places = "the harness's files, commit messages and attachments" if "outputs" in sorts else None
        experiment.observer.warn(
            f"{places or 'the outputs and the harness'} are included, and may quote tasks"
        )
    if kept:
        experiment.observer.warn(f"{kept:,} of the blobs to withhold are also files of a harness, and stay")
    size = path.stat().st_size
    return Bundled(
        str(path),
        size,
        cover.head,
        summary.entries,
        len(ids),
        sorts,
        withheld,
        cover.signer,
        summary.campaign_number,
    )


def absence_of(history: History, blob: str) -> frames.Absence | None:
    """What is redacted never leaves the store, even if no `gc` has taken it out of the pack yet."""
    if absence := history.store.absence(blob):
        return absence
    if history.state.summary.redactions and (seq := history.state.redactions.get(blob)) is not None:
        event = history.entry(seq)[1].event
        if history.store.kind_of(blob) == Kind.BLOB and not getattr(event, "lost", False):
            return "redacted"
    return None


def frames_of(store: Store, objects: Iterable[tuple[str, frames.Absence | None]]) -> Iterator[bytes]:
    """Each object is hashed on its way out, so that no damage is passed on."""
    for one, absence in objects:
        kind = store.kind_of(one) or Kind.BLOB
        if absence:
            yield frames.tombstone(one, absence)
        else:
            yield from frames.object_frames(kind, one, store.stream(one, kind))


def _check_destination(experiment: Experiment, path: Path) -> None:
    if not path.parent.is_dir():
        raise BadInput("file", f"the folder {path.parent} does not exist", "create it, or write elsewhere")
    if path.resolve().is_relative_to(experiment.folder.resolve()) or (path.exists() and not path.is_file()):
        raise BadInput("file", f"a bundle cannot be written to {path}", "name a file outside the store")
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(frames.MAGIC)) not in (frames.MAGIC, b""):
                raise BadInput("file", f"{path} exists, and is not a bundle", "give another name")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".new-") as folder:
        yield Path(folder, "bundle")
        Path(folder, "bundle").replace(path)
