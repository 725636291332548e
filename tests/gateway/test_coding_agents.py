"""The real Claude Code and Codex, under bwrap with no network, against a scripted provider."""

import json
import re
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rsistore.gateway.meter import Unmetered
from rsistore.sandboxes.base import GatewayAccess
from rsistore.trials.models import Models
from support.agents import each_agent, next_turn
from support.cli import counting_files
from support.containers import SYSTEM_PATH, Box
from support.docs import blocks_of, follow
from support.gateway import KEY, KEYS
from support.repositories import SHELL, shell_history, write

pytestmark = pytest.mark.slow

# What belongs to one connection, and the key.
NOT_COMPARED = {"host", "connection", "accept-encoding", "content-length", "authorization", "x-api-key"}
OF_ONE_RUN = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{64}"  # sessions, turns and the installation
    r"|\b\d{10}(\d{3}|\.\d+)?\b|\d{4}-\d\d-\d\d|Chunk ID: \w+|Wall time: [\d.]+"
    r"|(?<=_)resp_\w+|(?<=call_)\d+"  # the scripted provider's own ids
)


def comparable(request):
    headers = {name: value for name, value in request.headers.items() if name not in NOT_COMPARED}
    text = json.dumps([request.path, headers, request.body], sort_keys=True)  # Codex's own order varies
    return OF_ONE_RUN.sub("…", text).split(",")


def as_its_user(project, agent, server):
    """Nothing of this machine's environment, and the provider's usual variables for its address and key."""
    provider = server.name.partition("/")[0].upper()
    project.env = {
        "PATH": agent.search_path(f"{Path(sys.executable).parent}:{SYSTEM_PATH}"),
        "HOME": str(project.home),
        "RSIS_HOME": str(project.home),
        f"{provider}_BASE_URL": server.api_base,
    }
    project.forks = False
    return project.write({".env": f"{provider}_API_KEY={KEY}\n"})


@each_agent
def test_the_provider_receives_what_it_would_with_no_gateway(agent, tmp_path):
    workspace, turns = tmp_path / "workspace", agent.editing("notes.txt", "old", "new")
    environ = {"PATH": agent.search_path(SYSTEM_PATH)}

    def requests_with(access):
        write(workspace, {"notes.txt": "old\n"})
        ended = box(
            agent.settings["harness"]["run"], timeout=300, stdin=b"Edit.", workspace=workspace, access=access
        )
        assert (ended.stdout, (workspace / "notes.txt").read_text()) == (b"Done.\n", "new\n"), ended.stderr
        received, server.requests = server.requests, []
        return received

    with (
        agent.provider(lambda request: next_turn(request, turns)) as server,
        Box("bwrap", tmp_path, environ=environ, network="none") as box,
        closing(Models(Unmetered(), KEYS)) as models,
    ):
        direct = requests_with(GatewayAccess("127.0.0.1", server.port, KEY, server.name))
        session, access = models.open(server.settings(), "harness")
        relayed, calls = requests_with(access), session.close()

    for one, other in zip(relayed, direct, strict=True):
        assert comparable(one) == comparable(other)
    assert {request.key for request in relayed} == {KEY}
    assert (len(direct), calls.answers, calls.faults) == (3, 3, ())


@each_agent
def test_it_proposes_an_edit_that_is_then_judged(agent, project):
    [recipe] = [block.text for block in blocks_of("docs/guides/loop.md") if block.mark == agent.program]
    turns = [*agent.editing("harness/knows", "2", "99"), agent.shell("echo know more >hypothesis.md")]
    more = f"[gate]\nalpha = 0.8\n{recipe}"
    project.write(counting_files(tasks=20, knows=2, harness='sandbox = "bwrap"\nnetwork = "none"', more=more))
    with agent.provider(lambda request: next_turn(request, turns)) as server:
        as_its_user(project, agent, server).commit("baseline")
        project.run("start")
        (first,) = project.json("loop", "--rounds", 1)["rounds"]

    assert first["verdict"] == "keep" and "know more" in json.dumps(first)
    assert len(server.requests) == 4 and b"Improve an agent's harness" in server.requests[0].data


@each_agent
def test_the_guide_takes_a_repository_to_a_verdict(agent, project):
    edit, skill, old = b"Run the tests before you finish.", b"a-skill-of-today", b"instructions-of-the-past"

    def model(request):
        """It mends the script only if the instructions have the edit."""
        task = re.search(rb"(\d) is what its script must print", request.data)
        if not (task and edit in request.data):
            return "Done."
        return next_turn(
            request, agent.editing(f"bin/say{int(task[1])}.sh", "echo wrong", f"echo {int(task[1])}")
        )

    shell_history(project.root, 3, {agent.instructions: old})
    files = {f"{agent.skills}/shell/SKILL.md": b"---\nname: shell\ndescription: %b\n---\nQuote.\n" % skill}
    project.write(files | {agent.instructions: "Be brief.\n"})
    typed = {
        "claude-code": agent.template,
        "CLAUDE.md": agent.instructions,
        "pytest -q {tests}": SHELL,
        # Each trial takes seconds, so there are only a few.
        "--pilot 3": "--pilot 1",
        "rsis mine": "printf '[gate]\\nalpha = 0.8\\n' >>rsis.toml; rsis mine",
    }
    blocks = [
        block._replace(
            text=re.sub("|".join(map(re.escape, typed)), lambda found: typed[found[0]], block.text)
        )
        for block in blocks_of("docs/start/repository.md")
    ]
    with agent.provider(model) as server:
        printed = follow(blocks, as_its_user(project, agent, server))

    assert re.search(r"KEEP .* ask for the tests\n +0.00 → 1.00", printed), printed
    assert "first call reaches the gateway" in printed and re.search(r"a comparison .*\$", printed)
    trials = project.json("export", "trials")["rows"]
    edited = [one for one in trials if one["reward"] == 1]
    sent = [request.data for request in server.requests if request.body.get("tools")]
    assert sum(edit in data for data in sent) == 3 * len(edited)
    assert sum(edit not in data for data in sent) == len(trials) - len(edited)
    assert all(skill in data and old not in data for data in sent)
