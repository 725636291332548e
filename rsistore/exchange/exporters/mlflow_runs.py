"""A campaign as an MLflow run. This needs the `mlflow` extra."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rsistore.errors import BadInput, Stopped
from rsistore.exchange.exporters.sheets import replacing, write_jsonl
from rsistore.exchange.exporters.tables import TABLES, holdout_records, round_records
from rsistore.ledger.reader import History
from rsistore.queries.timeline import Timeline
from rsistore.records.plans import JUDGE
from rsistore.store.scratch import scratch_folder

if TYPE_CHECKING:
    from mlflow import MlflowClient

_HEAD = "rsis.head"
_ROUND_METRICS = {
    "incumbent_selection_score": "selection/incumbent",
    "candidate_selection_score": "selection/candidate",
    "total_trials": "spent/trials",
    "total_tokens": "spent/tokens",
    "total_usd": "spent/usd",
}


def export_run(history: History, timeline: Timeline, uri: str, experiment: str) -> str:
    """Returns the run's id. While the ledger has not grown, exporting again finds the same run."""
    try:
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError
    except ImportError as error:
        message = "exporting to MLflow needs its client, which is not installed"
        raise BadInput("missing_extra", message, "install the extra `rsistore[mlflow]`") from error
    try:
        return _export(MlflowClient(uri), history, timeline, experiment)
    except (MlflowException, SQLAlchemyError) as error:
        hint = "check the address: a server's, or a file such as sqlite:///mlflow.db"
        failure = Stopped if uri.startswith("http") else BadInput
        raise failure("mlflow", f"MLflow refused: {error}", hint) from error


def _export(client: "MlflowClient", history: History, timeline: Timeline, name: str) -> str:
    from mlflow.entities import Metric, Param

    found = client.get_experiment_by_name(name)
    experiment = found.experiment_id if found else client.create_experiment(name)
    summary = history.state.summary
    tags = {_HEAD: summary.tip, "rsis.store": summary.store, "rsis.campaign": str(timeline.number)}
    same = " and ".join(f"tags.`{key}` = '{tags[key]}'" for key in (_HEAD, "rsis.campaign"))
    if runs := client.search_runs([experiment], f"{same} and attributes.status = 'FINISHED'"):
        return str(runs[0].info.run_id)
    run = client.create_run(experiment, timeline.started_ms, tags, f"campaign {timeline.number}").info.run_id
    params = [Param(key, str(value)) for key, value in _settings(timeline).items() if value is not None]
    client.log_batch(run, [Metric(*metric) for metric in _metrics(history, timeline)], params)
    with scratch_folder() as folder:
        for table, (_, rows_of) in TABLES.items():
            with replacing(Path(folder, f"{table}.jsonl")) as out:
                write_jsonl(rows_of(history, timeline), out)
        client.log_artifacts(run, str(folder))
    client.set_terminated(run, end_time=timeline.ended_ms)
    return str(run)


def _settings(timeline: Timeline) -> dict[str, object]:
    campaign, plan = timeline.campaign, timeline.plan
    assert campaign and plan
    gate = plan.stages[JUDGE].gate
    return {
        "plan": campaign.plan,
        "protocol": plan.protocol,
        "baseline": campaign.baseline,
        "selected": campaign.selected,
        "model": plan.model and plan.model.name,
        "sandbox": plan.harness.sandbox,
        "seed": plan.seed,
        "gate": gate.name,
        "holdout.look": campaign.look or None,
        "holdout.reuse": plan.holdout.reuse,
        **{f"gate.{name}": value for name, value in gate.settings.items()},
    }


def _metrics(history: History, timeline: Timeline) -> Iterator[tuple[str, float, int, int]]:
    """Each with its name, value, time and step."""
    for one, row in zip(timeline.rounds, round_records(history, timeline), strict=True):
        yield "kept", float(row.verdict == "keep"), one.time_ms, row.round
        for column, name in _ROUND_METRICS.items():
            if (value := getattr(row, column)) is not None:
                yield name, value, one.time_ms, row.round
    for number, lift in enumerate(holdout_records(history, timeline), 1):
        suite = re.sub(r"[^\w -]", "_", lift.suite)
        suite += "" if suite == lift.suite else f".{number}"  # so that two suites never share a name
        for column in ("baseline", "candidate", "lift", "low", "high"):
            yield f"holdout/{suite}/{column}", getattr(lift, column), timeline.ended_ms, len(timeline.rounds)
