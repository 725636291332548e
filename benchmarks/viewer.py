"""How the viewer's pages keep up as history grows, and what an open viewer costs a running `judge`.

    make bench-viewer

The stores are made as in benchmarks/store: coin tosses, through the real driver, gate and ledger.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil

from benchmarks.store.measuring import Benchmark, Cost, goal
from support.browser import chromium, opened
from support.cli import Project
from support.viewer import viewing

_TRAIN = 300
_REQUESTS = 41
# It takes a core for a moment. With a job for each core, all that the viewer uses is taken from `judge`.
_BUSY = "awk 'BEGIN { for (n = 0; n < 12000000; n++) sum += n }'"


def pages(benchmark, options):
    with ExitStack() as stack:
        viewers = {}
        for trials in (1_000, options.trials):
            root = benchmark.experiment(f"history-{trials}", _TRAIN)
            benchmark.run(root, "rsis", "start")
            benchmark.run(
                root, sys.executable, Path(__file__).parent / "store/record_in_rsis.py", "search", trials
            )
            project = Project(root, benchmark.env["RSIS_HOME"])
            viewers[f"{project.json('status')['trials']:,} trials"] = stack.enter_context(viewing(project))
        runs = {
            one: next(link for link in one.get("runs").links if "/questions/" in link)
            for one in viewers.values()
        }
        for title, address in {
            "The first page": lambda viewer: "",
            "A page of 50 tasks": runs.get,
            f"A search of {_TRAIN} tasks": lambda viewer: f"{runs[viewer]}?search=abc",
        }.items():
            cases = {name: _request(viewer, address(viewer)) for name, viewer in viewers.items()}
            few, many = benchmark.compare(title, cases, _REQUESTS).values()
            goal("times as long", many.wall / few.wall, most=2)


def _request(viewer, address):
    server = psutil.Process(viewer.process.pid)

    def case(_):
        used, began = _cpu_seconds([server]), time.perf_counter()
        assert viewer.fetch(address)[0] == 200
        return Cost(
            time.perf_counter() - began, _cpu_seconds([server]) - used, server.memory_info().rss / 1e6
        )

    return case


def following(benchmark, options):
    """Each `judge` puts the same question, in a copy of one store. The browser is on the first page."""
    root = benchmark.experiment("followed", run=_BUSY)
    benchmark.run(root, "rsis", "start")
    original, shares = Project(root, benchmark.env["RSIS_HOME"]), []
    original.commit("an edit", {"prompt.md": "edited\n"})

    def judge(project):
        return benchmark.run(
            project.root, "env", f"RSIS_HOME={project.home}", "rsis", "judge", "-j", os.cpu_count()
        )

    def watched(number):
        project = original.copy(benchmark.folder(f"watched-{number}"))
        with viewing(project) as viewer, chromium() as browser, opened(browser, viewer.url) as page:
            page.wait_for_timeout(3000)  # the browser's own start is not the viewer's cost
            watchers = psutil.Process().children(recursive=True)
            used, cost = _cpu_seconds(watchers), judge(project)
            shares.append((_cpu_seconds(watchers) - used) / cost.wall / os.cpu_count())
            page.wait_for_selector("#verdicts .badge.discard")
        return cost

    cases = {
        "alone": lambda number: judge(original.copy(benchmark.folder(f"alone-{number}"))),
        "followed": watched,
    }
    alone, followed = benchmark.compare("rsis judge, with every core busy", cases).values()
    goal("times as long", followed.wall / alone.wall, most=1.05)
    goal("per cent of the machine that the viewer and its browser used", 100 * median(shares), most=5)


def _cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["pages", "following"])
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    for group in (pages, following):
        if given.only in (None, group.__name__):
            with tempfile.TemporaryDirectory(prefix="rsis-bench-") as scratch:
                group(Benchmark(Path(scratch), Path(scratch), None, given.rounds), given)
