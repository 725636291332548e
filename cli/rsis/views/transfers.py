"""What a clone or a pull brought."""

from collections.abc import Iterator

from rsis.text import Line, dim, named, next_step, warnings
from rsistore.exchange.sync.pulling import Pulled
from rsistore.queries.wording import count


def pulled_lines(pulled: Pulled) -> Iterator[Line]:
    if not pulled.entries:
        yield f"{pulled.remote} has nothing new"
        return
    entries = count(pulled.entries, "entry", "entries")
    yield [f"received and verified {entries} from {pulled.remote} · head ", named(pulled.head)]
    if pulled.harness:
        yield f"{pulled.harness} holds HEAD"
    yield from warnings(
        f"signed by a key that you have not chosen to trust (`rsis key --trust FILE`): {key}"
        for key in pulled.untrusted
    )
    for redaction in pulled.redactions:
        yield f"an entry redacts {count(len(redaction.blobs), 'blob')}: {redaction.reason}"
        yield [dim(f"  signed by {redaction.signer}")]
    if pulled.not_removed:
        blobs = count(len(pulled.not_removed), "redacted blob")
        yield from warnings(
            [f"this copy keeps {blobs}, since a signer is not trusted (`rsis key --trust FILE`)"]
        )
    elif pulled.redactions:
        yield "what is redacted is gone from this copy"
    if pulled.merged:
        yield f"merged {count(pulled.merged, 'entry', 'entries')} of your own"
        if pulled.set_aside_trials:
            trials = count(pulled.set_aside_trials, "trial")
            yield f"both sides moved the campaign, so your {trials} are set aside: they decide nothing"
        yield next_step("rsis push")
