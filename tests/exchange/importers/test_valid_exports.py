"""Harbor's own validator, on what `--atif` writes."""

import pytest

from rsistore.records.trajectories import Message, Trajectory
from rsistore.reports.commands.show import atif, show
from support.cli import shared_data
from support.harbor import harbor_accepts
from support.imports import exported, recorded_trajectory

pytestmark = pytest.mark.slow


def test_odd_trajectories_export_validly(tmp_path):
    stray = Trajectory((Message("tool", "no call came first", tool_call_id="c"), Message("developer", "")))
    documents = [exported(each) for each in (recorded_trajectory(), Trajectory(), stray)]
    assert harbor_accepts([*documents, documents[0] | {"stray": 1}], tmp_path) == [True, True, True, False]


def test_every_real_trajectory_exports_validly(tmp_path, imports):
    jobs = imports.take(shared_data("harbor-jobs")).jobs
    names = [f"{job_id}/{trial.name}" for job_id, job in jobs.items() for trial in job.trials]
    with imports.reading() as history:
        documents = [document for name in names if (document := atif(show(history, name)))]
    assert len(documents) > 10
    assert harbor_accepts(documents, tmp_path) == [True] * len(documents)
