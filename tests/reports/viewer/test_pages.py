"""The viewer over HTTP: what it shows, what it withholds and whom it answers."""

import json
import re
import socket
from urllib.parse import parse_qs, urlsplit

import pytest

from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import reading
from rsistore.records.base import Kind
from rsistore.records.events import Asked, Recorded
from rsistore.records.plans import RUN, Plan
from rsistore.records.trials import Question, Receipt
from rsistore.reports.html.comparing import folded, marked
from rsistore.reports.viewer.server import PAGES
from rsistore.reports.viewer.visit import ViewedStore, Visit
from rsistore.rules.protocol import next_question
from support.cli import counting_files
from support.reports import HOSTILE, MARKUP, SEALED, Parsed, steering_characters
from support.viewer import unfinished_holdout, viewing


@pytest.fixture(scope="module")
def viewer(shop):
    with viewing(shop) as started:
        yield started


def listed(page):
    """The names of the tasks that a page links to, in order."""
    return [parse_qs(urlsplit(link).query)["name"][0] for link in page.links if "/task?" in link]


def is_plain(link):
    """A crawl need not read each task again under each filter."""
    return "/task?" not in link or "&" not in link


def test_a_verdicts_tasks_are_filtered_searched_and_sorted(shop, viewer):
    shown = shop.json("show", shop.json("log")["commits"][0]["decision"])
    verdict = viewer.get("go", to=shown["id"][:7])
    assert "+Leave out cancelled orders." in verdict.text and "90% interval" in verdict.text
    address = next(link for link in verdict.links if "/questions/" in link).partition("?")[0]
    lost, won = ({task["task"] for task in shown[change]} for change in ("lost", "won"))
    assert lost and won and set(listed(verdict)[: len(lost)]) == lost
    assert set(listed(viewer.get(address, show="won"))) == won
    assert set(listed(viewer.get(address, show="failed"))) == lost
    assert set(listed(viewer.get(address, show="lost", suite="orders"))) == lost
    assert "No task matches" in viewer.get(address, show="lost", suite="sales").text
    # These words are in a tool call, and nowhere else.
    found = listed(viewer.get(address, search="sum(DOLLARS)"))
    assert found and found == listed(viewer.get(address, search="revenue")) != listed(verdict)
    costs = re.findall(r'note">\$([\d.]+)</td>', viewer.get(address, sort="cost").body)
    assert len(set(costs)) > 3 and costs == sorted(costs, key=float, reverse=True)


@pytest.mark.slow
def test_the_report_explains_a_verdict_as_the_viewer_does(shop, viewer, tmp_path):
    shop.run("report", "-o", tmp_path / "report.html")
    report, [interval] = (
        Parsed(tmp_path / "report.html").text,
        re.findall(r"The lift .*?\)", viewer.get().text),
    )
    assert "it is worse on a suite: orders." in report and interval in report


def test_a_task_shows_where_the_conversations_part(viewer):
    page = viewer.get(next(link for link in viewer.get().links if "/task?" in link))
    marks = [text.strip() for text in re.findall("<mark>(.*?)</mark>", page.body)]
    assert marks[2] == "Leave out cancelled orders." and "AND status != &#39;cancelled&#39;" in marks
    assert marks[0].isdigit() and marks[1].isdigit()  # the two outputs
    assert page.text.count("same in both") == 3 and page.text.count("CREATE TABLE") == 1


def test_it_answers_only_its_own_token_host_and_origin(shop, viewer):
    receipt, head = shop.json("export", "trials")["rows"][0]["receipt"], shop.json("verify")["head"]
    refused = [
        viewer.request("/"),
        viewer.request("/labels"),
        viewer.request(f"/{'0' * 32}/"),
        viewer.request("", Host="viewer.example"),
        viewer.request("", Host="127.0.0.1.example"),
        viewer.request("labels", "POST", f"receipt={receipt}&label=pass"),
        viewer.label(receipt, "pass", Origin="http://127.0.0.1:1"),
        viewer.label(receipt, "pass", Origin="null"),
    ]
    assert {page.status for page in refused} == {403} and shop.json("verify")["head"] == head
    assert not any(viewer.root in page.body for page in refused)
    policy = viewer.get().headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert viewer.request("", **{"If-None-Match": viewer.get().headers["ETag"]}).status == 304


def test_a_wrong_address_gets_a_message(viewer):
    question = next(link for link in viewer.get().links if "/questions/" in link)
    for address, message in {
        "nowhere": "Not found",
        "go?to=zzz": "Unknown revision",
        "?page=-1": "must be a whole number",
        "?campaign=9": "no campaign 9",
        "questions/HEAD": "is not a question",
        f"{question}?sort=x": "must be one of change",
        f"{question}/task?name=x": "no trial of that task",
    }.items():
        page = viewer.request(address)
        assert page.status == 404 and message in page.text


def test_a_busy_port_and_an_empty_store_get_a_message(shop, project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = shop.error("ui", "--no-open", "--port", taken.getsockname()[1], code=2)
    assert "is in use" in error["message"] and "--port 0" in error["hint"]
    assert project.write(counting_files()).error("ui", "--no-open", "--port", 0, code=2)["kind"] == "empty"


@pytest.mark.slow
def test_no_route_shows_sealed_text_until_the_holdout_has_ended(searched, tmp_path):
    project = searched.copy(tmp_path)
    project.run("freeze")
    with viewing(project) as viewer:
        with unfinished_holdout(project), reading(project.root / ".rsis") as history:
            store, holdout = history.store, history.state.summary.campaign.holdout_consumed
            stored = {one: store.kind_of(one) for one in store.starting_with("")}
            receipts = {one: store.get(one, Receipt) for one in stored if stored[one] == Kind.RECEIPT}
            sealed = [one for one, receipt in receipts.items() if receipt.question == holdout]
            one = next(one for one in sealed if receipts[one].reward is not None)
            receipt = receipts[one]
            parts = ("task", "output", "change", "feedback", "stderr", "conversation", "file")
            direct = [
                f"trials/{one}",
                *(f"trials/{one}/{part}" for part in parts),
                *(f"go?to={named}" for named in (one, receipt.task, receipt.stderr)),
                *(f"{route}/{receipt.task}" for route in ("trials", "questions", "harnesses")),
                f"questions/{holdout}/task?name={receipt.slot.task}",
            ]
            searches = [
                f"questions/{one}?search={SEALED[:4]}" for one in stored if stored[one] == Kind.QUESTION
            ]
            pages = viewer.crawl(*direct, *searches, follows=is_plain)
            assert len(sealed) > 10 and viewer.label(one, "pass").status == 409
        assert not [link for link, page in pages.items() if SEALED in page.body]
        assert {pages[link].status for link in direct} == {404, 409}
        assert not any(listed(pages[link]) for link in searches)
        assert "Nothing of the holdout is shown" in pages[viewer.root].text
        visited = [urlsplit(link).path.removeprefix(viewer.root) for link in pages]
        for route in PAGES:
            assert any(re.fullmatch(re.sub(r"{\w+}", "[^/]+", route[1:]), path) for path in visited), route

        project.run("holdout", "--resume")
        assert "The gain holds on sealed tasks" in viewer.get().text
        assert len(listed(viewer.get(f"questions/{holdout}", search=SEALED[:4]))) == 12
        assert SEALED in viewer.get(f"trials/{one}").text


@pytest.mark.slow
def test_markup_stays_text(finished, tmp_path):
    project = finished.copy(tmp_path)
    trial = next(row for row in project.json("export", "trials")["rows"] if row["reward"] == 0)
    with viewing(project) as viewer:
        assert viewer.label(trial["receipt"], "pass", HOSTILE).status == 303
        pages = viewer.crawl(follows=lambda link: "/task?" not in link and "show=" not in link)
        task, verdict = viewer.get(f"trials/{trial['receipt']}"), viewer.get("harnesses/H1")
        question = next(link for link in verdict.links if "/questions/" in link)
        others = [task, viewer.get(question, search=HOSTILE, suite=HOSTILE), viewer.get("go", to=HOSTILE)]
        whole = viewer.get(f"trials/{trial['receipt']}/output")
    for page in [*pages.values(), *others]:
        assert not page.tags & {"img", "u", "i"} and ("id", "planted") not in page.attributes
        assert page.body.count("<script") <= 1 and not steering_characters(page.body)
        assert not [name for name, _ in page.attributes if name.startswith("on")]
    assert task.text.count(MARKUP) >= 3 and MARKUP in pages[viewer.root + "labels"].text
    assert "=1+1 <img src=x>" in verdict.text and f"+{MARKUP}" in verdict.text
    assert MARKUP in whole.body and whole.headers["Content-Type"].startswith("text/plain")


@pytest.mark.slow
def test_a_stranger_reads_a_bundle_and_cannot_label_it(finished, project, tmp_path):
    finished.run("bundle", "-o", tmp_path / "shared.bundle", "--withhold", "tasks,outputs")
    receipt = finished.json("export", "trials")["rows"][-1]["receipt"]
    with viewing(project, tmp_path / "shared.bundle") as viewer:
        first, task = viewer.get(), viewer.get(f"trials/{receipt}")
        assert "only be read" in viewer.label(receipt, "pass").text
    assert "The gain holds" in first.text and "a key that is not yours" in first.text
    assert "text is withheld" in task.text and "[withheld]" in task.text and SEALED not in task.body


@pytest.mark.slow
def test_a_huge_output_is_cut_and_a_damaged_one_is_named(project):
    project.write(counting_files(tasks=30))
    harness = 'read n word; seq 300000; echo "$n"; echo log >"$RSIS_OUTPUT/<b>.txt"\n'
    project.commit("talk", {"answer.sh": harness})
    receipt = project.json("run")["tasks"][0]["receipt"]
    with viewing(project) as viewer:
        page = viewer.get(f"trials/{receipt}")
        assert len(page.body) < 50_000 and "characters left out" in page.text and "<b>.txt" in page.text
        whole, file = (viewer.get(link).body for link in page.links if "/trials/" in link)
        assert whole.count("\n") == 300_000 and file == "log\n"
        assert "No campaign has started" in viewer.get().text

        def damage(object_id):
            with reading(project.root / ".rsis") as history, history.store.pack.open("r+b") as pack:
                pack.seek(int.from_bytes(history.store.index.get(f"o/{object_id}")[2:]) + 100)
                pack.write(b"damage")

        damage(project.json("show", receipt)["receipt"]["output"])
        assert "Output[damaged]" in viewer.get(f"trials/{receipt}").text.replace("Output ", "Output")
        damage(receipt)
        page = viewer.get(f"trials/{receipt}")
        assert page.status == 500 and "rsis verify" in page.text


@pytest.mark.slow
def test_a_label_waits_for_a_running_command(searched, tmp_path):
    project = searched.copy(tmp_path)
    receipt = project.json("export", "trials")["rows"][0]["receipt"]
    project.run("freeze")
    with viewing(project) as viewer, unfinished_holdout(project):
        assert viewer.label(receipt, "fail", "why").status == 303
        assert "Saved when the running command ends" in viewer.get(f"trials/{receipt}").text
        assert project.json("label")["agreement"]["graded"] == 0
    assert project.json("label")["agreement"]["graded"] == 1


@pytest.mark.slow
def test_each_kind_of_question_says_what_was_asked(project):
    project.write(counting_files(harness="deterministic = true")).commit("baseline")
    project.run("start")
    decisions = []
    for number, asked in enumerate((["--no-worse", "--margin", 0.5], ["--accept", "it reads better"])):
        project.commit("tidy", {"notes": f"{number}\n"})
        decisions.append(project.json("judge", *asked)["decision"])
    with viewing(project) as viewer:
        no_worse, accepted = (viewer.get("go", to=decision).text for decision in decisions)
        assert "it reads better" in viewer.get().text
    assert "no worse, within a margin of 0.5" in no_worse and "any loss is less than" in no_worse
    assert "it reads better" in accepted and "It has no trial" in accepted


@pytest.mark.slow
def test_a_workspaces_change_shows_as_a_diff(project):
    rows = ({"input": f"mend {n}", "target": "done", "files": "shop", "split": "train"} for n in range(2))
    project.write(counting_files() | {"shop/price.py": "def price():\n    return 1\n"})
    project.write({"tasks.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    project.commit("edit", {"answer.sh": 'sed -i s/1/2/ "$RSIS_WORKSPACE/price.py"\n'})
    receipt = project.json("run")["tasks"][0]["receipt"]
    with viewing(project) as viewer:
        body = viewer.get(f"trials/{receipt}").body
    assert '"path">price.py<' in body
    assert '"del">-    return <mark>1</mark><' in body and '"add">+    return <mark>2</mark><' in body


@pytest.mark.slow
def test_under_a_goal_a_task_shows_its_raw_numbers(project):
    project.write({"rsis.toml": '[harness]\nrun = "cat time"\n[suites.speed]\ngoal = "lower"\n'})
    project.commit("baseline", {"time": "took 12.5"})
    project.run("start")
    project.run("run")
    project.commit("slower", {"time": "took 14.5"})
    decision = project.json("judge")["decision"]
    with viewing(project) as viewer:
        verdict, runs = viewer.get("go", to=decision), viewer.get("runs")
        task = viewer.get(next(link for link in verdict.links if "/task?" in link))
    assert '"change lost">12.5 → 14.5<' in verdict.body and "+took <mark>14.5</mark>" in verdict.body
    assert "H0 12.5" in task.text and "scored 1.00" not in task.text and "12.5 lower is better" in runs.text


def test_a_question_is_running_while_a_long_trial_leaves_only_charges(shop, tmp_path):
    project = shop.copy(tmp_path)
    experiment = Experiment(project.root, project.home, {})
    viewed = ViewedStore(experiment, "/token", ())
    with experiment.writing(lengthy=True) as ledger:
        asked = ledger.store.get(ledger.state.questions_of(1)[-1], Question)
        question = next_question(
            ledger.state, asked.plan, ledger.store.get(asked.plan, Plan), RUN, asked.arms[1:]
        )
        assert viewed.in_progress(ledger) is None
        ledger.append(Asked(question_id := ledger.store.put(question)))
        for _ in range(3):
            ledger.append(Recorded((), 1000))
            assert viewed.in_progress(ledger) == question_id
        assert Visit(viewed, ledger, {}, "").running_question == question_id
    with experiment.reading() as history:
        assert Visit(viewed, history, {}, "").running_question is None


def test_an_edited_line_is_marked_amid_an_agents_long_prompt():
    rules = [f"Rule {n} is one of many that the agent's makers wrote for it.\n" for n in range(600)]
    without = "".join(["build 1\n", *rules])
    with_line = "".join(["build 2\n", *rules[:300], "Run the tests.\n", *rules[300:]])
    shown = marked(*folded(with_line, without), 4000)
    assert [text.strip(".\n") for differs, text in shown.pieces if differs] == ["2", "Run the tests"]
    assert folded(without, with_line) == folded(with_line, without)[::-1] and not shown.is_cut
