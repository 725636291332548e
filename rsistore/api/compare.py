"""`rsistore.compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rsistore.api.arguments import (
    Harness,
    PathLike,
    Run,
    Tasks,
    Verifier,
    as_harness_source,
    experiment_at,
    parse_arguments,
)
from rsistore.api.sources import attach_run, warn_of_uncovered
from rsistore.campaign.claims import claim_of
from rsistore.campaign.compare import DEFAULT_STORE, Comparison, compare_sources, with_split
from rsistore.errors import BadInput
from rsistore.experiment import assembly
from rsistore.queries.browsing.lost_tasks import with_commands_for
from rsistore.store.scratch import scratch_folder


def compare(
    incumbent: Harness,
    candidate: Harness,
    *,
    tasks: Tasks,
    run: Run | None = None,
    verifier: Verifier = "exact",
    settings: Mapping[str, Any] | None = None,
    no_worse: bool = False,
    margin: float | None = None,
    all_tasks: bool = False,
    store: PathLike = DEFAULT_STORE,
    jobs: int = 1,
) -> Comparison:
    """Is `candidate` better than `incumbent`? Asked again, it resumes or gives the recorded verdict.

    Args:
        incumbent, candidate: Dicts of prompts, folders, or functions `(trial) -> answer`.
        tasks: Rows with `input` and `target`, a file of them, or a dict with a file for each split.
        run: For prompts or folders: a function `(prompts, trial) -> answer`, or a shell command.
        verifier: "answer", "exact", "contains", "regex", "number", or a function `(output, task) -> reward`.
        settings: The tables of rsis.toml, such as `{"gate": {"alpha": 0.01}}`.
        no_worse: Ask instead whether `candidate` is less than `margin` (0.1) below `incumbent`.
        all_tasks: Compare on every task. Otherwise three in ten stay sealed, for a later holdout.
        store: The folder below which the evidence is kept.
        jobs: Trials at once. Above 1, functions are called from several threads.
    """
    if callable(incumbent) != callable(candidate):
        raise BadInput("usage", "only one of the harnesses is a function", "give two of the same kind")
    claim = claim_of(no_worse, margin)
    parsed, stores = parse_arguments(incumbent, tasks, run, verifier, settings), Path(store)
    caller = experiment_at(Path.cwd(), jobs, parsed.functions)
    with scratch_folder("rsis-compare-") as scratch:
        sources = [
            as_harness_source(harness, name, parsed.functions, Path(scratch, name))
            for name, harness in (("incumbent", incumbent), ("candidate", candidate))
        ]
        inputs = stores / "inputs" / parsed.files_digest
        if parsed.files:
            assembly.write_files(inputs, {".gitignore": b"*\n", **parsed.files})
        config = with_split(parsed.with_files_in(inputs), all_tasks=all_tasks)
        compared = compare_sources(caller, config, sources, stores, claim)
    attach_run(experiment_at(Path(compared.store), jobs, None), parsed.functions, "H0")
    warn_of_uncovered(caller, parsed.functions, compared)
    return with_commands_for(compared.store, compared)
