"""The Harbor runner, through `rsis` itself."""

import pytest

from support.harbor import QUICK_END, harbor_environ, write_task
from support.model_server import ModelServer

CONFIG = """
[harness]
run = "harbor run --agent my_agent:Typist"
sandbox = "{sandbox}"
[suites.terminal]
tasks = "tasks"
split = {{ train = 1, validation = 0, holdout = 0 }}
"""

# Like Harbor's own Terminus, it runs on the host and types into the container.
AGENT = """
import os
from harbor.agents.base import BaseAgent
from openai import OpenAI

class Typist(BaseAgent):
    name = staticmethod(lambda: "typist")
    version = lambda self: "1"

    async def setup(self, environment):
        assert os.environ["HARBOR_TELEMETRY"] == "0" and "HOST_ONLY" not in os.environ

    async def run(self, instruction, environment, context):
        messages = [{"role": "user", "content": instruction}]
        reply = OpenAI().chat.completions.create(model=os.environ["RSIS_MODEL"], messages=messages)
        await environment.exec(reply.choices[0].message.content)
"""


def lay_out(project, sandbox, more=""):
    files = {"environment/Dockerfile": QUICK_END, "environment/docker-compose.yaml": "services: {main: {}}"}
    write_task(project.root / "tasks/composed", "Make a file called done.", files=files)
    project.write({"rsis.toml": CONFIG.format(sandbox=sandbox) + more})
    project.commit("baseline", {"my_agent.py": AGENT})


def test_the_native_runner_refuses_a_compose_task_and_names_the_harbor_runner(project):
    lay_out(project, "docker")
    error = project.error("run", code=2)
    assert "needs Docker Compose" in error["message"]
    assert 'sandbox = "harbor"' in error["hint"]


def test_a_missing_harbor_gives_a_hint(project):
    lay_out(project, "harbor")
    project.env["PATH"] = str(project.root)
    assert "rsistore[harbor]" in project.error("run", code=4)["hint"]


@pytest.mark.slow
def test_an_agent_class_in_the_harness_gives_an_ordinary_metered_receipt(project):
    project.env |= {name: harbor_environ()[name] for name in ("PATH", "DOCKER_CONFIG")}
    project.env["HOST_ONLY"] = "planted-value"
    with ModelServer("touch done") as server:
        lay_out(project, "harbor", f"[model]\n{server.toml()}")
        (trial,) = project.json("run")["tasks"]
    shown = project.json("show", trial["receipt"])
    assert (trial["outcome"], trial["reward"]) == ("scored", 1)
    assert shown["receipt"]["usage"]["output_tokens"] == server.output_tokens == 2
    assert shown["trajectory"]["messages"][-1]["text"] == "touch done"
    assert "result.json" in shown["files"]
    assert project.json("verify")["ok"]


@pytest.mark.slow
def test_a_stopped_engine_gives_no_score_through_harbor_either(project):
    project.env |= {name: harbor_environ()[name] for name in ("PATH", "DOCKER_CONFIG")}
    project.env["DOCKER_HOST"] = f"unix://{project.root}/stopped.sock"
    lay_out(project, "harbor")
    assert "Docker" in project.error("run", code=4)["message"]
