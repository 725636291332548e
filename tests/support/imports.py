"""Small job folders in Harbor's layout, and a store to import them into."""

import json
from pathlib import Path

import pytest

from rsistore.config.tables import Use
from rsistore.exchange.importers.importing import import_jobs
from rsistore.ledger.reader import reading
from rsistore.records.snapshots import Tree
from rsistore.records.trajectories import Call, Message, ToolCall, Trajectory
from rsistore.records.trials import Usage
from rsistore.store import frames
from rsistore.store.objects import PACK
from rsistore.tasks.atif import to_atif

SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "data" / "harbor-jobs"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared/data/harbor-jobs is absent")

PHASE = {"started_at": "2026-05-01T10:00:00Z", "finished_at": "2026-05-01T10:01:00Z"}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


def write_job(folder, rewards=(), *, job_id=None, planned=None, agent=None):
    """`rewards` maps each task to the rewards of its trials."""
    job_id = job_id or f"id-of-{folder.name}"
    write_json(folder / "config.json", {"job_name": folder.name, "agents": [agent or {}]})
    write_json(folder / "result.json", {"id": job_id, "n_total_trials": planned or len(rewards)})
    for task, values in dict(rewards).items():
        for number, value in enumerate(values):
            write_trial(folder, task, value, suffix=f"{folder.name}{number}", agent=agent, job_id=job_id)
    return folder


def write_trial(job, task, reward, *, suffix="abc", error=None, agent=None, job_id=None, **fields):
    name = f"{task.rpartition('/')[2]}__{suffix}"
    config = {
        "task": {"path": f"tasks/{task}"},
        "trial_name": name,
        "agent": {"model_name": "acme/model-1", **(agent or {})},
        "job_id": job_id,
    }
    rewards = reward if isinstance(reward, dict) else {"reward": reward}
    result = {
        "task_name": task,
        "trial_name": name,
        "task_checksum": "c0ffee",
        "config": config,
        "agent_info": {"name": "shell"},
        "agent_result": {"n_input_tokens": 100, "n_output_tokens": 20, "cost_usd": 0.25},
        "verifier_result": None if reward is None else {"rewards": rewards},
        "exception_info": error and {"exception_type": error},
        "agent_execution": PHASE,
        "verifier": None if reward is None else PHASE,
    }
    write_json(job / name / "config.json", config)
    write_json(job / name / "result.json", result | fields)
    return job / name


class ImportStore:
    """A store that takes imports."""

    def __init__(self, folder):
        self.store, self.home = folder / ".rsis", folder / "home"

    def take(self, folder, **environment):
        return import_jobs(Use("harbor"), folder, self.store, self.home, environment)

    def job(self, folder):
        (job,) = self.take(folder).jobs.values()
        return job

    def reading(self):
        return reading(self.store)

    def size(self):
        return (self.store / PACK).stat().st_size

    def files(self, kept):
        with self.reading() as history:
            files = history.store.get(kept.tree, Tree).files
            return {path: history.store.read(file.blob) for path, file in files.items()}

    def everything(self):
        """The bytes of every object in the pack, whether or not anything names it."""
        with self.reading() as history, (self.store / PACK).open("rb") as pack:
            spans = frames.scan(pack.fileno(), 0, self.size())
            return b"\n".join(history.store.read(span.id, span.kind) for span in spans)


def recorded_trajectory():
    """As the gateway records one, with all that ATIF has no field for."""
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    tools = (
        ToolCall("c1", "bash", '{"command": "ls\\nwc -l *", "timeout": 5}'),
        ToolCall("c2", "bash", "{not json"),
    )
    messages = (
        Message("system", "Be brief."),
        Message("user", "Count the lines.", other_parts=(image,)),
        Message("assistant", "Looking.", reasoning="List first.", tool_calls=tools),
        Message("tool", "a.txt\n3 a.txt", tool_call_id="c1"),
        Message("tool", "bad arguments", tool_call_id="c2", is_error=True),
        Message("assistant", "3"),
    )
    calls = (
        Call(
            "acme/model-1",
            "chat",
            ((0, 2),),
            2,
            Usage(1, 1200, 200, 30, 2_500_000),
            1_777_000_000_123,
            900,
            toolset=0,
        ),
        Call("acme/model-1", "chat", ((0, 5),), None, Usage(), 1_777_000_002_000, 10, error="rate limit"),
        Call("acme/model-1", "chat", ((0, 5),), 5, Usage(1), 1_777_000_003_000, 400),
    )
    return Trajectory(messages, calls, ([{"name": "bash", "parameters": {"type": "object"}}],))


def exported(trajectory, usage=None):
    return to_atif(trajectory, session="s", agent="shell", version="1", usage=usage)
