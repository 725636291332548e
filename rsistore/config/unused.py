"""Keys of rsis.toml that are set, and that the other keys leave without effect."""

from collections.abc import Iterator

from msgspec.structs import fields

from rsistore.config.extensions import PROPOSERS, SANDBOXES, VERIFIERS
from rsistore.config.keys import (
    CONFIG_FILE,
    Config,
    HarnessConfig,
    ProposerConfig,
    SuiteConfig,
)
from rsistore.config.tables import ConfigTable
from rsistore.errors import BadInput

# Who reads each key. A plugin is handed them all, so nothing is said of one.
_SANDBOXES = {
    **dict.fromkeys(("image", "dockerfile", "cpus"), ("docker",)),
    **dict.fromkeys(("memory_mb", "processes", "mounts"), ("bwrap", "docker")),
    "network": ("process", "bwrap", "docker"),
}
_PROPOSERS = {
    **dict.fromkeys(("run", "env", "mounts", "network", "evaluations"), ("command",)),
    **dict.fromkeys(("model", "program", "unconfined"), ("llm", "command", "gepa")),
    "path": ("edits", "examples"),
    "count": ("examples", "gepa"),
}


def unused_settings(config: Config) -> list[str]:
    """Warnings and not errors, since an open campaign cannot change what its plan pins."""
    unused = dict(_of_harness(config.harness))
    if config.harness.deterministic and config.holdout.repeats > 1:
        unused["holdout.repeats"] = "with `harness.deterministic`, which runs each task once"
    if config.proposer:
        unused |= _of_proposer(config.proposer, config.harness)
    return [f"`{key}` has no effect {why}" for key, why in unused.items() if _is_set(config, key)]


def _of_harness(harness: HarnessConfig) -> Iterator[tuple[str, str]]:
    sandbox = harness.sandbox.use
    for key, readers in _SANDBOXES.items():
        if sandbox in SANDBOXES.built_in and sandbox not in readers:
            yield f"harness.{key}", f"in the `{sandbox}` sandbox; it is for {_one_of(readers)}"
    if not harness.setup:
        yield "harness.setup_inputs", "without `harness.setup`"


def _of_proposer(proposer: ProposerConfig, harness: HarnessConfig) -> Iterator[tuple[str, str]]:
    kind = proposer.kind.use
    if not proposer.learn:
        yield "proposer.learning", "without `proposer.learn`"
    if proposer.unconfined:
        yield from ((f"proposer.{key}", "with `proposer.unconfined`") for key in ("mounts", "network"))
    for key, readers in _PROPOSERS.items():
        if kind in PROPOSERS.built_in and kind not in readers:
            yield f"proposer.{key}", f"with the `{kind}` proposer; it is for {_one_of(readers)}"
    if kind in PROPOSERS.built_in and not (
        kind == "command" or proposer.check or proposer.learn or harness.setup
    ):
        yield "proposer.timeout", "without a command to limit; a model has a `timeout` of its own"
    if kind == "edits" and not proposer.learn:
        yield "proposer.train_tasks", "with the `edits` proposer, which reads no tasks"


def _one_of(names: tuple[str, ...]) -> str:
    return " or ".join(f"`{name}`" for name in names)


def _is_set(config: Config, key: str) -> bool:
    table_name, name = key.split(".")
    table: ConfigTable = getattr(config, table_name)
    return any(field.name == name and getattr(table, name) != field.default for field in fields(table))


def refuse_unused_keys(name: str, settings: SuiteConfig, *, has_folders: bool) -> None:
    """A key of a suite that would be ignored is refused, unless it has its default."""
    verifier, usual = settings.verifier, SuiteConfig(settings.tasks, goal=settings.goal)
    if has_folders:
        for key in ("verifier", "columns", "reader", "template", "labels", "environment"):
            if getattr(settings, key) != getattr(usual, key):
                message = f"{CONFIG_FILE}: `suites.{name}.{key}` has no use with Harbor tasks"
                hint = "remove it: each task has its own instruction.md, and is graded by its tests/test.sh"
                raise BadInput("config", message, hint)
    elif verifier.use:
        if settings.range and verifier.use in VERIFIERS.built_in:
            message = f"{CONFIG_FILE}: `range` is for a command verifier or Harbor tasks"
            raise BadInput("config", message, f'remove it: the "{verifier.use}" verifier scores 0 or 1')
    elif verifier.rubric and verifier.timeout != usual.verifier.timeout:
        message = f"{CONFIG_FILE}: `suites.{name}.verifier.timeout` is for a command verifier"
        hint = 'a rubric waits as long as its model may: `model = { name = "…", timeout = 300 }`'
        raise BadInput("config", message, hint)
