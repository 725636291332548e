"""What `verify` found."""

from collections.abc import Iterator

from rsis.text import Line, Piece, Styled, fields, named
from rsistore.audit.verify import Verification
from rsistore.queries.wording import count, joined
from rsistore.records.base import short

_SHOWN = 5
_WITNESS = {
    "matched": "matches",
    "absent": "has not seen this store, so a cut-off ending would not show",
    "behind": "saw a later head than could be verified here",
    "forked": "saw another history",
}


def verification_lines(found: Verification) -> Iterator[Line]:
    counts = found.counts
    checked = joined(
        count(sum(counts.values()), "object"),
        count(counts.get("entry", 0), "signed entry", "signed entries"),
        count(counts.get("receipt", 0), "receipt"),
        count(counts.get("decision", 0), "decision"),
    )
    yield [Styled("OK", "green") if found.ok else Styled("FAILED", "red"), f"  {checked}"]
    yield from fields(
        ("intact", "yes: every hash, signature and verdict recomputes" if found.intact else "no"),
        ("trusted", "yes: you trust every signer" if found.trusted else "no"),
        ("witness", None if found.bundle else _WITNESS[found.witness]),
        ("head", found.head),
        *(("signer", key) for key in found.signers),
        ("withheld", _blobs(found.withheld)),
        ("redacted", _blobs(found.redacted)),
        ("lost", _blobs(found.lost)),
    )
    for problem in found.problems:
        where: list[Piece] = [named(problem.object), " "] if problem.object else []
        yield [Styled(f"{problem.kind}: ", "red"), *where, problem.message]
    yield from (f"note: {note}" for note in found.notes)


def _blobs(ids: list[str]) -> str | None:
    more = f" and {len(ids) - _SHOWN:,} more, which --json lists" if len(ids) > _SHOWN else ""
    return f"{count(len(ids), 'blob')}: {' '.join(map(short, ids[:_SHOWN]))}{more}" if ids else None
