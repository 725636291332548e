import os
import subprocess
import sys

import pytest

from support.model_server import Say

STEPS = ["echo done > proof.txt && cat proof.txt", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model_class", "api"),
    [
        pytest.param("openai/gpt-4o-mini", "litellm", "chat", marks=pytest.mark.long),
        pytest.param("openai/gpt-4o-mini", "litellm_response", "responses", marks=pytest.mark.long),
        ("anthropic/gpt-4o-mini", "litellm", "messages"),
    ],
)
def test_an_unchanged_mini_swe_agent_finishes_a_task(rig, tmp_path, name, model_class, api):
    rig.server.queue(*(Say("Next step.", [("bash", {"command": step})]) for step in STEPS))
    session = rig.session(name=name, usd_per_million={"input": "0.15", "output": "0.6"})
    variables = rig.variables(session) | {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_OFFLINE_MODE": "true",
    }
    command = [
        sys.executable,
        "-m",
        "minisweagent.run.mini",
        "-y",
        "--exit-immediately",
        "-t",
        "Leave proof.",
    ]
    command += ["-m", name, "--model-class", model_class]
    ended = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert (tmp_path / "proof.txt").read_text() == "done\n"

    calls = session.close()
    messages = calls.trajectory.messages
    assert [message.role for message in messages] == ["system", "user", "assistant", "tool", "assistant"]
    assert "done" in messages[3].text
    assert [call.api for call in calls.trajectory.calls] == [api, api]
    assert calls.usage.nano_usd == rig.server.input_tokens * 150 + rig.server.output_tokens * 600
