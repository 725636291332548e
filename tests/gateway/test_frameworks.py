"""google-genai, pydantic-ai, LangChain and DSPy, unchanged, in the environment of `make frameworks`."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.model_server import Say

pytestmark = pytest.mark.slow

PYTHON = Path(__file__).parents[2] / ".cache/frameworks/bin/python"
AGENTS = Path(__file__).with_name("frameworks") / "agents.py"
ANSWER = "Take an umbrella."


def forecaster(request):
    if b"<answer>" in request.data:  # DSPy's form
        return f"<answer>{ANSWER}</answer>"
    return ANSWER if b"rain in Oslo" in request.data else Say(tools=[("weather", {"city": "Oslo"})])


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("openai/gpt-5-mini", []),
        ("anthropic/claude-sonnet-4-6", []),
        ("gemini/gemini-2.5-flash", ["google_genai"]),
    ],
)
def test_each_framework_finishes_its_task_and_is_metered(rig, tmp_path, name, more):
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `make frameworks`")
    rig.server.script, session = forecaster, rig.session(name=name)
    frameworks = ["pydantic_ai", "langchain", "dspy", *more]
    variables = rig.variables(session) | {"HOME": str(tmp_path), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    ended = subprocess.run(
        [PYTHON, AGENTS, *frameworks], env=variables, capture_output=True, text=True, timeout=600
    )
    assert ended.returncode == 0, ended.stderr
    answers = json.loads(ended.stdout.splitlines()[-1])
    assert {each: set(answers[each]) for each in frameworks} == {each: {ANSWER} for each in frameworks}
    calls = session.close()
    assert (calls.failures, calls.faults) == ((), ())
    assert calls.usage.nano_usd == rig.server.usd * 10**9
