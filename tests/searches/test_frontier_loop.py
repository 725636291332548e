import json

import pytest

from support.containers import require
from support.loops import MARKER, command, outcomes, start_with, text_below

pytestmark = pytest.mark.slow


FRONTIER = '[gate]\npolicy = "frontier"'


def test_the_proposer_sees_every_candidates_source_scores_and_its_own_reports(project, tmp_path):
    script = f"""\
case $RSIS_ROUND in
  1) echo 20 >candidates/1/harness/knows; echo 64 >candidates/2/harness/knows
     echo 'import Cheats' >candidates/3/harness/more; echo 'more is better' >reports/1.md;;
  2) cp -r . {tmp_path}/view; exit 1;;
esac"""
    start_with(project, command(script) + 'forbidden = ["cheats"]', more=FRONTIER)

    looped = project.json("loop", "--rounds", 2)

    assert outcomes(looped) == [("keep", "highest"), ("discard", "no_proposal")]
    view = tmp_path / "view"
    rows = [line.split("\t") for line in (view / "results.tsv").read_text().splitlines()]
    assert [(row[2], *row[6:7]) for row in rows] == [
        ("verdict", "selection_score"),
        ("baseline", "0.125"),
        ("keep", "0.312"),
        ("keep", "1.000"),
        ("quarantine",),
    ]
    assert (view / "history/2/harness/knows").read_text() == "20\n"
    assert len(list(view.glob("history/2/train/*/trace.txt"))) == 16
    assert (view / "reports/1.md").read_text() == "more is better\n"
    assert MARKER not in text_below(view) and project.json("verify")["ok"]


@pytest.mark.parametrize("sandbox", ["process", "bwrap"])
def test_evaluate_has_a_fixed_number_of_calls_and_a_failed_one_counts(project, sandbox):
    require(sandbox)
    script = """\
echo 32 >harness/knows
{ echo tried; ./evaluate nowhere; ./evaluate | head -2; ./evaluate; } >hypothesis.md 2>/dev/null"""
    proposer = command(script, unconfined=sandbox == "process") + "evaluations = 2"
    start_with(project, proposer, harness=f'sandbox = "{sandbox}"')

    (kept,) = project.json("loop", "--rounds", 1)["rounds"]

    told = json.loads(project.run("cat", kept["candidate"]).stdout)["message"].splitlines()
    assert told[2:] == [
        "evaluations left: 1",
        "train score: 0.500",
        "evaluations left: 0",
        "refused: no evaluation is left",
    ]


@pytest.mark.parametrize("learning", ["offline", "online"])
def test_what_a_candidate_learns_from_train_is_part_of_its_tree(project, learning):
    files = {"harness/answer.sh": "cat state/seen 2>/dev/null | wc -l\n", "edits/1/note": "learn"}
    settings = f'kind = "edits"\nlearn = "cat >>state/seen"\nlearning = "{learning}"'
    start_with(project, settings, files=files)

    (tried,) = project.json("loop", "--rounds", 1)["rounds"]

    seen = [
        json.loads(line)
        for line in project.run("cat", f"{tried['candidate']}:state/seen").stdout.splitlines()
    ]
    assert sorted(int(row["target"]) for row in seen) == list(range(0, 64, 4))
    predicted = [f"{count}\n" if learning == "online" else None for count in range(16)]
    assert [row.get("output") for row in seen] == predicted


def test_a_draft_that_breaks_the_setup_is_refused_and_is_no_outage(project):
    script = "echo false >harness/build.sh; ./evaluate >hypothesis.md; echo true >harness/build.sh"
    proposer = command(f"{script}; echo 64 >harness/knows") + "evaluations = 1"
    start_with(project, proposer, harness='setup = "sh build.sh"', files={"harness/build.sh": "true\n"})

    (kept,) = project.json("loop", "--rounds", 1)["rounds"]

    assert (kept["verdict"], kept["hypothesis"]) == ("keep", "refused: `harness.setup` failed")


def stop_after_one_candidate(project, first, settings=""):
    """The second candidate's grader fails, until the file that this returns is gone."""
    outage = project.root.parent / "outage"
    outage.touch()
    grader = (
        f'case $(cat) in *fragile*) [ -e {outage} ] && exit 1; echo 0.9;; *\\"no*) echo 0;; *) echo 1;; esac'
    )
    files = {"grade.sh": grader, "edits/1/knows": first, "edits/2/answer.sh": "echo fragile\n"}
    verifier = 'verifier = { path = "grade.sh", run = "sh grade.sh" }'
    start_with(project, f'kind = "edits"\n{settings}', more=f"{verifier}\n{FRONTIER}", files=files)
    project.write({"edits/3/knows": "64\n"}).run("loop", code=4)
    return outage


def test_a_candidate_that_was_kept_before_a_stop_is_not_admitted_again(project, tmp_path):
    stop_after_one_candidate(project, "20\n", f'check = "test -e {tmp_path}/outage"').unlink()

    looped = project.json("loop")

    assert outcomes(looped) == [("keep", "highest")]
    assert looped["rounds"][0]["candidate"] == looped["last_kept"]


def test_keeping_one_of_an_unfinished_rounds_candidates_by_hand_ends_that_round(project):
    stop_after_one_candidate(project, "0\n").unlink()
    (last,) = (line.split() for line in project.run("log").stdout.splitlines() if line.split()[-1:] == ["3"])
    assert project.json("judge", next(word for word in last if len(word) == 7))["verdict"] == "keep"

    assert outcomes(project.json("loop")) == [("discard", "superseded")]
    assert project.json("verify")["ok"]
