"""A quick experiment whose harness asks a scripted model, through the real command."""

import json

import msgspec

from rsistore.gates.base import classify
from rsistore.ledger.reach import reachable
from rsistore.ledger.reader import reading
from rsistore.records.trajectories import Trajectory
from rsistore.records.trials import Receipt
from support.cli import WarmProject
from support.gateway import KEY

# `ask TEXT` prints the reply to prompt.md and TEXT, and fails if there is none.
ASK = r"""
ask() {
  read -r prompt <prompt.md
  reply=$(curl -sSfN "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" -d "{
    \"model\": \"$RSIS_MODEL\", \"stream\": ${stream:-false},
    \"messages\": [{\"role\": \"system\", \"content\": \"$prompt\"},
      {\"role\": \"user\", \"content\": \"$1\"}]
  }") || exit 1
  case $reply in *'data: {"error"'*) exit 1 ;; esac
  reply=${reply##*'"content":"'}
  echo "${reply%%'"'*}"
}
"""


def counts(request):
    """A model that answers "N apples" rightly once it is told to count, and else only for an even N."""
    number = request.last.split()[0]
    return number if "Count" in request.text or int(number) % 2 == 0 else "many"


class MeteredProject(WarmProject):
    def set_up(self, server, *, model=None, train=2, hidden=20, run='ask "$(cat)"', harness="", more=""):
        """Write and commit the experiment. `hidden` tasks are in validation, and as many in the holdout."""
        splits = ["train"] * train + ["validation"] * hidden + ["holdout"] * hidden
        rows = [
            {"id": f"t{n}", "input": f"{n} apples", "target": str(n), "split": split}
            for n, split in enumerate(splits)
        ]
        self.toml = (
            f'[harness]\nrun = ". ./ask.sh; . ./answer.sh"\n{harness}\n[model]\n{server.toml(**model or {})}'
            f'[suites.count]\ntasks = "tasks.jsonl"\n{more}\n'
        )
        tasks = "".join(json.dumps(row) + "\n" for row in rows)
        self.write({"rsis.toml": self.toml, "tasks.jsonl": tasks, ".env": f"OPENAI_API_KEY={KEY}\n"})
        self.commit("baseline", {"ask.sh": ASK, "answer.sh": run + "\n", "prompt.md": "Answer.\n"})
        return self

    def budget(self, **limits):
        lines = "".join(f"{key} = {value}\n" for key, value in limits.items())
        return self.write({"rsis.toml": f"{self.toml}[budget]\n{lines}"})

    def improve(self):
        return self.commit("tell it to count", {"prompt.md": "Count.\n"})

    def receipts(self):
        """Oldest first."""
        events = [entry["event"] for entry in reversed(self.json("log", "--ledger")["entries"])]
        with reading(self.root / ".rsis") as history:
            return [
                history.store.get(each, Receipt) for event in events for each in event.get("receipts", ())
            ]

    def outcomes(self):
        return [classify(receipt).kind for receipt in self.receipts()]

    def trajectory(self, receipt):
        with reading(self.root / ".rsis") as history:
            return msgspec.json.decode(history.store.read(receipt.trajectory), type=Trajectory)

    def stored_bytes(self):
        """Every object that the ledger names, decompressed."""
        with reading(self.root / ".rsis") as history:
            objects = reachable(history.store, history.state.entries.below())
            return b"\n".join(history.store.read(each, history.store.kind_of(each)) for each in objects)
