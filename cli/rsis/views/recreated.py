"""What `init --from` wrote, and what it could not."""

from collections.abc import Iterator
from shlex import quote

from rsis.text import Line, Styled, dim, fields, named, next_step, warnings
from rsistore.exchange.rerun.recreating import Recreated
from rsistore.queries.wording import joined
from rsistore.records.base import ONE, short
from rsistore.records.claims import BetterOn, NoWorse


def recreated_lines(done: Recreated, enter: str) -> Iterator[Line]:
    trust = "" if done.trusted else " (not all are keys that you trust)"
    yield from fields(
        ("from", f"campaign {done.campaign}, which verifies"),
        ("signed", ", ".join(done.signers) + trust),
        ("baseline", [named(done.baseline), ", which is HEAD and in harness/"]),
        ("candidate", done.candidate and [named(done.candidate), f", see `rsis diff HEAD {short(done.candidate)}`"]),
        *(
            ("tasks", joined(name, *(f"{number:,} {split}" for split, number in counts.items())))
            for name, counts in done.suites.items()
        ),
    )
    for one in done.missing:
        yield [Styled("missing: ", "yellow"), one.message]
        yield [dim(f"         {one.hint}")]
    yield from warnings([f"the harness, graders and commands are someone else's code. {_confinement(done)}"])
    then = f" && rsis judge {short(done.candidate)}{_flags(done.claim)}" if done.candidate else " && rsis run"
    yield next_step(f"{enter}read rsis.toml and the code, then rsis start{then}")


def _confinement(done: Recreated) -> str:
    match done.sandbox:
        case "process":
            return (
                "The `process` sandbox does not confine it: it can read and change all that you can."
                ' Set `harness.sandbox` to "bwrap" or "docker"'
            )
        case "bwrap" | "docker":
            network = "it has your network" if done.network == "host" else "setup and builds have the network"
            return f"The `{done.sandbox}` sandbox keeps it from your files; {network}"
        case "harbor":
            return "Harbor runs it in containers, to which a task's own files can give your files and network"
    return f"It runs in the plugin sandbox `{done.sandbox}`, which may not confine it"


def _flags(claim: NoWorse | BetterOn | None) -> str:
    if isinstance(claim, NoWorse):
        return f" --no-worse --margin {claim.margin / ONE:g}"
    return f" --suite {quote(claim.suite)}" if claim else ""
