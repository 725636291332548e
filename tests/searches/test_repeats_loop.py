import pytest

from support.cli import COUNTING_HARNESS
from support.loops import MARKER, command, outcomes, start_with, text_below


@pytest.mark.slow
def test_the_harness_proposes_its_own_edits_from_batches_of_eight(project, tmp_path):
    keep_view = f"cp -r . {tmp_path}/view$RSIS_ROUND"
    edit = "echo $((RSIS_ROUND == 1 ? 40 : RSIS_ROUND)) >harness/knows"
    itself = f'[ -z "$RSIS_ROUND" ] || {{ {keep_view}; {edit}; exit; }}\n'
    files = {"harness/answer.sh": itself + COUNTING_HARNESS}
    start_with(
        project,
        command("sh harness/answer.sh"),
        more='[gate]\npolicy = "three-repeat"\nrepeats = 1',
        files=files,
    )

    looped = project.json("loop")

    assert outcomes(looped) == [("keep", "above_epsilon"), *[("discard", "within_epsilon")] * 4]
    batches = [
        {path.name.partition("count-")[2] for path in (tmp_path / f"view{n}/train").iterdir()}
        for n in (1, 2, 3)
    ]
    assert (
        [len(batch) for batch in batches] == [8] * 3
        and batches[0] == batches[2]
        and not batches[0] & batches[1]
    )
    assert (tmp_path / "view2/harness/knows").read_text() == "40\n"
    last = text_below(tmp_path / "view5")
    assert "-40\n+4\n" in last and "epsilon" not in last and MARKER not in last


def test_self_judged_keeps_on_the_proposers_word_and_says_so(project):
    script = "echo $RSIS_ROUND >harness/knows"
    script += "; [ $RSIS_ROUND = 1 ] || printf 'less\\nVerdict: reject\\n' >hypothesis.md"
    start_with(project, command(script), more='[gate]\npolicy = "self-judged"')

    kept, rejected = project.json("loop", "--rounds", 2)["rounds"]

    assert (kept["verdict"], kept["reason"], kept["trials"]) == ("keep", "unmeasured", 0)
    assert "rests on no measurement" in project.run("show", kept["decision"]).stdout
    assert (rejected["verdict"], rejected["reason"]) == ("discard", "self_rejected")
    assert project.run("cat", f"{rejected['candidate']}:knows").stdout == "2\n"
    assert project.json("status")["trials"] == 16 and project.json("verify")["ok"]


def test_a_long_hypothesis_keeps_the_verdict_at_its_end(project):
    edit = {
        "edits/1/knows": "0\n",
        "edits/1/hypothesis.md": "On reflection, no.\n" * 1000 + "verdict: reject",
    }
    start_with(project, 'kind = "edits"', more='[gate]\npolicy = "self-judged"', files=edit)

    assert outcomes(project.json("loop")) == [("discard", "self_rejected")]
