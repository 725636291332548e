"""The files of a draft that a model can read and rewrite."""

from contextlib import suppress

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.proposers.base import PROSE, Draft, ProposerView
from rsistore.records.snapshots import File, Tree

FILE_BYTES = 128 * limits.KIB


def read_texts(view: ProposerView) -> dict[str, str]:
    """The incumbent's small UTF-8 files. Call it before the first draft is edited."""
    texts = {}
    for path, file in view.incumbent.files.items():
        if file.mode != "link" and file.size <= FILE_BYTES:
            with suppress(UnicodeDecodeError):
                texts[path] = (view.drafts[0].harness / path).read_bytes().decode()
    return texts


def editable_texts(view: ProposerView, texts: dict[str, str]) -> dict[str, str]:
    editable = {path: text for path, text in texts.items() if view.may_edit(path)}
    if not editable:
        message = f"no text file of at most {limits.size_text(FILE_BYTES)} matches `harness.editable`"
        raise BadInput("config", message, 'a model needs one to rewrite; or use `kind = "command"`')
    return editable


def is_prose(path: str) -> bool:
    return path.lower().endswith(PROSE)


def is_writable(view: ProposerView, path: str) -> bool:
    """Whether a path that a model named is a plain file's, inside the harness."""
    files = view.incumbent.files
    plain = File("0" * 64, "file", 0)
    return files.get(path, plain).mode != "link" and not Tree({**files, path: plain}).unsafe_paths()


def write_texts(draft: Draft, texts: dict[str, str]) -> None:
    for path, text in texts.items():
        (draft.harness / path).parent.mkdir(parents=True, exist_ok=True)
        (draft.harness / path).write_bytes(text.encode(errors="replace"))
