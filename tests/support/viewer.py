"""A running `rsis ui`, and a campaign that is worth looking at in it."""

import http.client
import json
import os
import random
import signal
import sqlite3
import time
from contextlib import closing, contextmanager
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec

from rsistore.campaign.judge import judge
from rsistore.campaign.planning.start import start
from rsistore.campaign.run import run
from rsistore.experiment import work_folder
from rsistore.experiment.handle import Experiment
from rsistore.ledger.writer import now_ms
from rsistore.records.base import ONE
from rsistore.records.plans import Task
from rsistore.records.snapshots import Tree
from rsistore.records.trajectories import Message, ToolCall, Trajectory
from rsistore.records.trials import Isolation, Usage
from rsistore.trials.base import TrialResult
from rsistore.trials.local import LocalRunner


class Page(HTMLParser):
    def __init__(self, status, headers, body):
        super().__init__()
        self.status, self.headers, self.body = status, headers, body
        self.tags, self.attributes, self._texts = set(), [], []
        if "text/html" in headers.get("Content-Type", ""):
            self.feed(body)
        self.text = " ".join("".join(self._texts).split())
        self.links = [value.partition("#")[0] for name, value in self.attributes if name == "href"]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self._texts.append(data)


class Viewer(NamedTuple):
    url: str
    process: object

    @property
    def root(self):
        return urlsplit(self.url).path

    def request(self, *arguments, **headers):
        return Page(*self.fetch(*arguments, **headers))

    def fetch(self, path, method="GET", body=None, **headers):
        """A path without a leading slash is below the token."""
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=120)) as connection:
            connection.request(method, path if path.startswith("/") else self.root + path, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.headers, reply.read().decode()

    def get(self, path="", **query):
        page = self.request(f"{path}?{urlencode(query)}" if query else path)
        return self.get(page.headers["Location"]) if page.status == 303 else page

    def label(self, receipt, label, note="", **headers):
        headers = {"Origin": f"http://{urlsplit(self.url).netloc}", **headers}
        form = urlencode({"receipt": receipt, "label": label, "note": note})
        return self.request(
            "labels", "POST", form, **headers, **{"Content-Type": "application/x-www-form-urlencoded"}
        )

    def crawl(self, *starts, follows=lambda link: True):
        """Every page that links lead to, by its address."""
        pages, waiting = {}, [self.root, *starts]
        while waiting:
            if (link := waiting.pop()) not in pages:
                pages[link] = page = self.get(link)
                waiting += [one for one in page.links if one.startswith(self.root) and follows(one)]
        return pages


@contextmanager
def viewing(project, *arguments):
    with project.spawn("ui", "--port", 0, "--no-open", "--json", *arguments) as process:
        try:
            lines = []
            while not lines or lines[-1] not in ("}\n", ""):
                lines.append(process.stdout.readline())
            printed = json.loads("".join(lines) or process.stderr.read())
            assert "url" in printed, printed
            yield Viewer(printed["url"], process)
        finally:
            process.send_signal(signal.SIGINT)
            process.errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "Traceback" not in process.errors, process.errors


@contextmanager
def unfinished_holdout(project):
    """The holdout of support.reports' campaign, held up by the task that waits, and then interrupted."""
    before = project.json("status")["trials"]
    project.env["HOLD"] = str(hold := project.root.parent / "hold")
    hold.touch()
    with project.spawn("holdout", "--once", "--jobs", 3) as process:
        try:
            while project.json("status")["trials"] < before + 12:
                assert process.poll() is None, process.communicate()
                time.sleep(0.2)
            yield
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
            hold.unlink()


# A scripted agent that answers questions about a shop. The store, the gate and the queries are real.

TOWNS = ["Alder", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Maple", "Oak", "Pine", "Rowan", "Willow", "Yew"]
MONTHS = ["January", "February", "March", "April", "May", "June"]
SCHEMA = (
    "CREATE TABLE orders (id INTEGER, town TEXT, month TEXT, status TEXT, units INTEGER, dollars INTEGER)"
)
QUESTIONS = {
    "sales": [
        ("What was the revenue from {} in {}, in dollars?", "SUM(dollars)", True),
        ("How many units were sold to {} in {}?", "SUM(units)", True),
    ],
    "orders": [
        ("How many orders came from {} in {}, whatever became of them?", "COUNT(*)", False),
        ("How many units did {} ask for in {}, delivered or not?", "SUM(units)", False),
    ],
}
PROMPT = "You answer questions about a shop's database.\nLook at the schema, then run one query.\n"
EDITS = {
    "end with the number alone": "End with the number alone.\n",
    "think step by step": "Think step by step.\n",
    "leave out cancelled orders": "Leave out cancelled orders.\n",
}


def shop_query(town, month, figure, sold_only):
    sql = f"SELECT {figure} FROM orders\nWHERE town = '{town}' AND month = '{month}'"
    sql += " AND status != 'cancelled'" * sold_only
    chance = random.Random(town + month)
    statuses = chance.choices(["shipped", "cancelled"], [5, 1], k=chance.randint(4, 12))
    orders = [
        (n, town, month, one, chance.randint(1, 9), chance.randint(8, 240)) for n, one in enumerate(statuses)
    ]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(SCHEMA).executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?)", orders)
        return sql, database.execute(sql).fetchone()[0]


class ShopAgent:
    def __init__(self, context):
        self._source = context.source

    def run_trial(self, trial, stop):
        prompt = self._source.read(self._source.get(trial.tree, Tree).files["prompt.md"].blob).decode()
        task = msgspec.json.decode(self._source.read(trial.task.content), type=Task)
        town, month, figure, sold_only = task.metadata["query"]
        chance = random.Random(f"{trial.seed}{prompt}")
        leaves_out = "cancelled" in prompt and (sold_only or chance.random() < 0.45)
        sql, found = shop_query(town, month, figure, leaves_out)
        answer = str(found) if "alone" in prompt or chance.random() < 0.3 else f"The answer is {found}."
        plan = f"I will take the orders from {town} in {month}{', without the cancelled ones' * leaves_out}."
        messages = [
            Message("system", prompt),
            Message("user", task.input),
            Message("assistant", tool_calls=(ToolCall("1", "schema", "{}"),)),
            Message("tool", SCHEMA, tool_call_id="1"),
            Message("assistant", plan, tool_calls=(ToolCall("2", "query", json.dumps({"sql": sql})),)),
            Message("tool", f"[[{found}]]", tool_call_id="2"),
            Message("assistant", answer),
        ]
        tokens, is_right = chance.randint(700, 1500), answer == task.target
        return TrialResult(
            Isolation("process", caveat="the trial was scripted"),
            now_ms(),
            chance.randint(1500, 6000),
            ending="exited",
            reward=ONE * is_right,
            output=answer.encode(),
            feedback="" if is_right else f"expected {task.target}, found {answer}",
            usage=Usage(3, tokens, 0, 80, tokens * 1200),
            trajectory=msgspec.json.encode(Trajectory(tuple(messages))),
        )

    def close(self): ...


def shop_campaign(project):
    """A run, and then three verdicts: the last edit wins in one suite and loses in the other."""
    suites = "".join(f'[suites.{suite}]\ntasks = "{suite}.jsonl"\n' for suite in QUESTIONS)
    project.write({"rsis.toml": f'[harness]\nrun = "true"\n{suites}', "harness/prompt.md": PROMPT})
    for suite, kinds in QUESTIONS.items():
        asked = [
            (text.format(town, month), (town, month, *how))
            for text, *how in kinds
            for town in TOWNS
            for month in MONTHS
        ]
        rows = (
            {"id": f"q{n}", "input": text, "target": str(shop_query(*query)[1]), "query": query}
            for n, (text, query) in enumerate(asked, 1)
        )
        project.write({f"{suite}.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    experiment = Experiment(
        project.root,
        project.home,
        os.environ,
        runner=lambda context, jobs: LocalRunner(ShopAgent(context), jobs),
    )
    work_folder.commit(experiment, "baseline")
    start(experiment)
    run(experiment)
    prompt = PROMPT
    for message, line in EDITS.items():
        project.write({"harness/prompt.md": prompt + line})
        work_folder.commit(experiment, message)
        prompt += line * (judge(experiment).verdict == "keep")
    return experiment
