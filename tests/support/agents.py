"""The real Claude Code and Codex, from `make agents`. Run them only in a sandbox with no network."""

import json
import os
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

from rsis.templates import template_files
from support.containers import require
from support.model_server import ModelServer, Say
from support.provider_apis import EVERY_API

LINKS = (Path(__file__).parents[2] / ".cache" / "agents" / "links").resolve()


class Agent(NamedTuple):
    template: str
    program: str
    instructions: str
    skills: str

    @property
    def settings(self):
        return tomllib.loads(template_files(self.template)["rsis.toml"].decode())

    def search_path(self, rest):
        """With the pinned program first, so that none of the machine's own is run."""
        require("bwrap")
        if not (LINKS / self.program).exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{self.program}: run `make agents`")
        return f"{LINKS}{os.pathsep}{rest}"

    def provider(self, script):
        return ModelServer(script, name=self.settings["model"]["name"], speaks=EVERY_API)

    def shell(self, command):
        if self.program == "claude":
            return Say(tools=[("Bash", {"command": command})])
        return Say(tools=[("exec_command", {"cmd": command})])

    def editing(self, path, old, new):
        """The turns in which it reads a file, and replaces a line with its own tool for that."""
        if self.program == "claude":
            edit = {"file_path": path, "old_string": old, "new_string": new}
            return [Say(tools=[("Read", {"file_path": path})]), Say(tools=[("Edit", edit)])]
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        return [self.shell(f"cat {path}"), Say(tools=[("apply_patch", patch)])]


AGENTS = [
    Agent("claude-code", "claude", "CLAUDE.md", ".claude/skills"),
    Agent("codex", "codex", "AGENTS.md", ".agents/skills"),
]
each_agent = pytest.mark.parametrize("agent", AGENTS, ids=[agent.template for agent in AGENTS])


def next_turn(request, turns):
    """The first of `turns` whose result the request does not hold yet."""
    sent = json.dumps(request.messages)
    done = sent.count('"type": "tool_result"') + sent.count('_call_output"')
    return turns[done] if done < len(turns) else Say("Done.")
