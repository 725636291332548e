import signal
import time

import pytest

from rsistore.ledger.reader import reading
from rsistore.queries.evidence import Evidence
from rsistore.queries.timeline import timeline_of
from support.cli import counting_files
from support.reports import SEALED, SUITE, Parsed


def report(project, folder, *arguments, code=0):
    """What the command says, and the page."""
    written = project.json("report", "-o", folder / "page.html", *arguments, code=code)
    return written, Parsed(folder / "page.html")


def everything_written(project, folder):
    project.run("report", "-o", folder / "all.html")
    project.run("report", "-o", folder / "all.md")
    tables = [project.run("export", table).stdout for table in ("trials", "decisions", "holdout")]
    return "".join([(folder / "all.html").read_text(), (folder / "all.md").read_text(), *tables])


def test_the_answer_comes_first_and_is_the_holdouts(finished, tmp_path):
    written, page = report(finished, tmp_path)
    lift = finished.holdout["suites"][SUITE]
    assert (lift["baseline"], lift["candidate"]) == pytest.approx((2 / 12, 10 / 12), abs=1e-6)
    assert written["answer"] == "The gain holds on sealed tasks: the score rose from 0.17 to 0.83."
    assert (written["finding"], written["verified"], written["cautions"]) == ("gain", True, [])
    interval = "+0.67 95% interval {:+.2f} to {:+.2f}".format(*lift["interval"])
    order = [written["answer"], interval, "8 tasks won", "They are not results", "which confines nothing"]
    assert sorted(order, key=page.text.index) == order
    links = {value[1:] for name, value in page.attributes if name.endswith("href") and value[0] == "#"}
    assert "round-2" in links and links <= {value for name, value in page.attributes if name == "id"}


def test_nothing_of_the_sealed_tasks_shows_until_the_holdout_has_ended(searched, finished, tmp_path):
    assert SEALED in everything_written(finished, tmp_path)
    written, page = report(searched, tmp_path)
    assert (
        written["answer"] == "No final result yet: 3 rounds kept 1 edit, and the holdout has not been opened."
    )
    beyond_verdicts = page.text.replace("(90% interval)", "")  # those are on validation
    assert "The holdout has 12 tasks" in page.text and "interval" not in beyond_verdicts

    project = searched.copy(tmp_path)
    project.env["HOLD"] = str(hold := tmp_path / "hold")
    assert SEALED not in everything_written(project, tmp_path)
    before = project.json("export", "trials")["count"]
    project.run("freeze")
    hold.touch()
    with project.spawn("holdout", "--once", "--jobs", 3) as attempt:
        deadline = time.monotonic() + 120
        while project.json("status")["trials"] <= before and time.monotonic() < deadline:
            time.sleep(0.1)
        attempt.send_signal(signal.SIGINT)
        attempt.communicate()
    assert attempt.returncode == 4 and project.json("status")["trials"] > before
    shown = everything_written(project, tmp_path)
    assert SEALED not in shown and "the holdout is unfinished" in shown
    assert project.json("export", "trials")["count"] == before


def test_a_gain_that_only_validation_saw_is_not_claimed(project, tmp_path):
    ids = [f"t{n}" for n in range(30)]
    split = f"split = {{ train = {ids[:4]}, validation = {ids[4:20]}, holdout = {ids[20:]} }}"
    more = f'{split}\n[holdout]\nreuse = "a rerun"'
    project.write(counting_files(tasks=30, knows=4, harness="deterministic = true", more=more))
    project.commit("baseline")
    project.run("start")
    project.commit("learn the validation tasks", {"knows": "20\n"})
    assert project.json("judge")["candidate_score"] == 1
    project.run("freeze")
    project.run("holdout", "--once")
    written, page = report(project, tmp_path)
    assert written["answer"] == "The edits were kept, but reused tasks (look 1) show no clear gain."
    assert "a rerun" in written["cautions"][0] and "sealed" not in page.text
    assert "1.00" not in page.text.partition("They are not results")[0]


def test_the_evidence_curve_is_the_gates_own(finished):
    with reading(finished.root / ".rsis") as history:
        timeline = timeline_of(history)
        for one in timeline.rounds:
            curve, verdict = (
                Evidence(history, one.deciding.decision.question).curve(),
                one.deciding.decision.verdict,
            )
            assert len(curve.values) == verdict.figures["pairs"] + 1
            assert (max(curve.values) >= curve.needed == 20) == (one.result == "keep")
    assert [one.result for one in timeline.rounds] == ["discard", "keep", "discard"]


def test_a_stranger_reads_a_bundle_that_withholds_and_redacts(finished, project, tmp_path):
    owner = finished.copy(tmp_path / "owner")
    owner.run("redact", "H1:knows", "-m", "it is private")
    owner.run("bundle", "-o", tmp_path / "shared.bundle", "--withhold", "tasks,outputs")
    written, page = report(project, tmp_path, "-C", tmp_path / "shared.bundle")
    assert written["finding"] == "gain" and not written["verified"] and "trust" in written["cautions"][0]
    assert SEALED not in page.text
    assert all(
        said in page.text for said in ("text is withheld", "[withheld]", "[redacted]", "it is private")
    )

    project.write({"signers": owner.run("key").stdout})
    trusting = ["-C", tmp_path / "shared.bundle", "--signers", project.root / "signers"]
    assert project.json("report", "-o", tmp_path / "summary.md", *trusting)["verified"]
    rows = project.json("export", "trials", *trusting[:2])["rows"]
    assert {(row["input"], row["absent"]) for row in rows} == {(None, "withheld")}
    assert {row["output"] for row in rows if not row["reward"]} == {None}


def test_damaged_evidence_gives_no_result(finished, tmp_path):
    project = finished.copy(tmp_path)
    project.write({"note.txt": "an attachment that the report never reads"}).run("attach", "note.txt")
    pack = next((project.root / ".rsis/packs").glob("*.pack"))
    assert pack.read_bytes().count(b"never reads") == 1
    pack.write_bytes(pack.read_bytes().replace(b"never reads", b"never READS"))
    written, page = report(project, tmp_path, code=5)
    assert written["finding"] == "damaged" and "The evidence is damaged" in page.text
    assert "+0.67" not in page.text and "Problem" in page.text


def test_an_unfinished_comparison_and_an_earlier_campaign(project, tmp_path):
    project.write(counting_files(tasks=20, harness="deterministic = true")).commit("baseline")
    assert project.error("report", code=2)["hint"] == "begin one with `rsis start`"
    grader = "verifier = { path = 'grade.sh', run = 'sh grade.sh' }"
    project.edit("rsis.toml", '"tasks.jsonl"', f'"tasks.jsonl"\n{grader}').write({"grade.sh": "exit 1\n"})
    project.run("start")
    assert "no edit was judged" in report(project, tmp_path)[0]["answer"]
    project.commit("never graded", {"knows": "20\n"})
    project.run("judge", code=4)
    project.write({"grade.sh": "echo 1\n"}).run("start", "--new")
    assert "never graded" not in report(project, tmp_path)[1].text
    assert "never graded undecided" in report(project, tmp_path, "--campaign", 1)[1].text
    assert project.error("report", "--campaign", 3, code=2)["hint"] == "the latest is campaign 2"
    project.run("freeze")
    project.run("holdout", "--once")
    written, page = report(project, tmp_path)
    assert written["answer"] == "No edit was kept, so the baseline stands." and "H0 ran alone" in page.text


def test_where_a_report_may_go(searched, tmp_path):
    project = searched.copy(tmp_path)
    assert ".html" in project.error("report", "-o", "rsis.toml", code=2)["hint"]
    assert "inside a store" in project.error("report", "-o", ".rsis/r.md", code=2)["message"]
    assert not project.run("report", "-o", "new/folder/R.MD").stderr
    assert (project.root / "new/folder/R.MD").read_text().startswith("## No final result yet")
