"""What `init --from` wrote, and what it could not."""

from collections.abc import Iterator
from shlex import quote

from rsis.text import Line, Styled, dim, named, next_step, warnings
from rsistore.exchange.rerun.recreating import Recreated
from rsistore.queries.wording import joined
from rsistore.records.base import ONE, short
from rsistore.records.claims import BetterOn, NoWorse


def recreated_fields(done: Recreated) -> Iterator[tuple[str, Line]]:
    yield "from", f"campaign {done.campaign}, which verifies"
    yield from (("signer", key) for key in done.signers)
    yield "trusted", "yes" if done.trusted else "no: see `--signers`"
    yield "baseline", [named(done.baseline), " is HEAD, and in harness/"]
    if done.candidate:
        yield "candidate", [named(done.candidate), " is in the store, for `rsis diff` and `rsis restore`"]
    for name, counts in done.suites.items():
        yield "tasks", joined(name, *(f"{number:,} {split}" for split, number in counts.items()))


def recreated_lines(done: Recreated, enter: str) -> Iterator[Line]:
    for one in done.missing:
        yield [Styled("missing: ", "yellow"), one.message]
        yield [dim(f"         {one.hint}")]
    yield from warnings(
        ["the harness and all else that runs here is someone else's code; none of it has run"]
    )
    yield f"         {_confinement(done)}"
    supply = "see to what is missing, " * bool(done.missing)
    then = f" && rsis judge {short(done.candidate)}{_flags(done.claim)}" if done.candidate else " && rsis run"
    yield next_step(f"{enter}{supply}read rsis.toml and the code, then rsis start{then}")


def _confinement(done: Recreated) -> str:
    match done.sandbox:
        case "process":
            return 'the `process` sandbox does not confine it, unlike `harness.sandbox = "bwrap"` or "docker"'
        case "bwrap" | "docker":
            network = "it has your network" if done.network == "host" else "setup and builds have the network"
            return f"the `{done.sandbox}` sandbox keeps it from your files; {network}"
        case "harbor":
            return "Harbor runs it in containers, to which a task's own files can give your files and network"
    return f"it runs in the plugin sandbox `{done.sandbox}`, which may not confine it"


def _flags(claim: NoWorse | BetterOn | None) -> str:
    if isinstance(claim, NoWorse):
        return f" --no-worse --margin {claim.margin / ONE:g}"
    return f" --suite {quote(claim.suite)}" if claim else ""
