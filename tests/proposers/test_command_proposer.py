import pytest

from rsistore.records.base import Kind, object_id
from support.containers import BASE_IMAGE, require
from support.loops import MARKER, command, outcomes, rows, start_with, stored_bytes, text_below, verdicts


def test_the_view_holds_train_and_verdicts_and_nothing_hidden(project, tmp_path):
    view = tmp_path / "view"
    keep_copy = f"rm -rf {view}; cp -r . {view}; cat >{view}/stdin; env >{view}/env"
    edit = "echo $((RSIS_ROUND == 1 ? 0 : 64)) >harness/knows; echo '=forget it all' >hypothesis.md"
    start_with(project, command(f"{keep_copy}; {edit}"), files={"program.md": "Count better.\n"})

    first = project.json("loop", "--rounds", 2)["rounds"][0]

    assert MARKER not in text_below(view)
    assert (view / "program.md").read_text() == "Count better.\n"
    assert (view / "harness/knows").read_text() == "8\n"
    assert (view / "results.tsv").read_text().splitlines() == [
        "attempt\tcommit\tverdict\ttrain_score\thypothesis\tnote",
        f"1\t{first['candidate'][:7]}\tdiscard\t\t'=forget it all\t",
    ]
    assert "-8\n+0\n" in (view / "history/1/diff.patch").read_text()
    (trial,) = view.glob("train/*-fail-count-t12")
    told = {name: (trial / f"{name}.txt").read_text() for name in ("input", "output", "target")}
    assert told == {"input": "12 apples", "output": "no\n", "target": "12"}
    assert len(list(view.glob("train/*"))) == 16
    assert "hypothesis.md" in (view / "stdin").read_text()


def test_what_ran_is_recorded_whatever_the_proposer_says_and_its_notes_can_be_withheld(project):
    notes = "mkdir -p reports; echo seen $(cat train/*t12/input.txt) >reports/notes"
    start_with(project, command(f"{notes}; echo 64 >harness/knows; echo 'only a comment' >hypothesis.md"))

    (kept,) = project.json("loop", "--rounds", 1)["rounds"]

    assert kept["hypothesis"] == "only a comment"
    assert "-8\n+64\n" in project.run("diff", "H0", kept["candidate"]).stdout
    project.run("bundle", "--withhold", "tasks")
    assert object_id(Kind.BLOB, b"seen 12 apples\n") in project.json("verify", "campaign.bundle")["withheld"]


def test_a_command_needs_confinement_or_the_users_word(project, tmp_path):
    start_with(project, command(f"touch {tmp_path}/ran", unconfined=False))

    assert "proposer.unconfined" in project.error("loop", code=2)["hint"]
    assert not (tmp_path / "ran").exists() and project.json("status")["trials"] == 0


def test_a_command_that_cannot_start_costs_no_round(project):
    start_with(project, command("no-such-agent --yes"))

    stopped = project.json("loop", code=4)

    assert stopped["rounds"] == [] and "no-such-agent" in stopped["error"]["message"]


@pytest.mark.slow
def test_a_command_that_wrecks_its_view_only_fails_its_round(project, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/diary").write_text("dear diary")
    script = f"""\
case $RSIS_ROUND in
  1) rm -r harness; ln -s {tmp_path}/private harness;;
  2) ln -s {tmp_path}/private/diary harness/diary;;
  3) rm -r harness/*;;
  4) sleep 600;;
  5) ln -s {tmp_path}/private/diary hypothesis.md; echo 64 >harness/knows;;
esac"""
    start_with(project, command(script) + "timeout = 3")

    looped = project.json("loop", "--rounds", 5)

    assert outcomes(looped) == [("discard", "no_proposal")] * 4 + [("keep", "better")]
    assert looped["rounds"][4]["hypothesis"] == "edit knows"
    assert b"dear diary" not in stored_bytes(project)


def test_a_passed_key_reaches_the_command_but_not_the_store(project):
    key = "sk-agent-0123456789abcdef"
    project.env |= {"AGENT_KEY": key, "OPENAI_API_KEY": "sk-host-0123456789abcdef"}
    script = "env | tee hypothesis.md; echo $((RSIS_ROUND + 8)) >harness/knows"
    script += "; [ $RSIS_ROUND != 1 ] || echo $AGENT_KEY >harness/key"
    start_with(project, command(script) + 'env = ["AGENT_KEY"]')

    looped = project.json("loop", "--rounds", 2)

    assert "holds the value of AGENT_KEY" in looped["rounds"][0]["detail"]
    stored = stored_bytes(project)
    assert b"AGENT_KEY=[redacted:AGENT_KEY]" in stored
    assert key.encode() not in stored and b"OPENAI_API_KEY" not in stored


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["bwrap", pytest.param("docker", marks=pytest.mark.long)])
def test_a_confined_command_has_only_its_view(project, sandbox):
    require(sandbox)
    pry = f"cat {project.root}/tasks.jsonl {project.home}/* {project.root}/.rsis/packs/* >hypothesis.md"
    script = f"{pry}; test -f results.tsv && echo 64 >$RSIS_HARNESS/knows"
    harness = f'sandbox = "{sandbox}"\n' + (f'image = "{BASE_IMAGE}"' if sandbox == "docker" else "")
    start_with(project, command(script, unconfined=False), harness=harness)

    looped = project.json("loop", "--rounds", 1)

    assert verdicts(looped) == ["keep"]
    assert looped["rounds"][0]["hypothesis"] == "edit knows"


def test_a_program_that_comes_to_quote_a_hidden_task_is_warned_of_once(project, tmp_path):
    hidden = next(row["input"] for row in rows() if row["split"] == "holdout")
    script = f"cp program.md {tmp_path}/told; echo 'Such as {hidden}' >{project.root}/program.md"
    start_with(project, command(script), files={"program.md": "Count better.\n"})

    warnings = project.run("loop", "--rounds", 3).stderr

    assert hidden in (tmp_path / "told").read_text()
    assert warnings.count("program.md shows the proposer") == 1


def test_an_earlier_attempt_is_written_once_and_what_a_proposer_does_to_it_is_undone(project, tmp_path):
    look = "ls history history/1; cat history/1/verdict.txt; stat -c %z history/1/diff.patch"
    note = f"({look}) >{tmp_path}/$RSIS_ROUND"
    spoil = "echo keep >history/1/verdict.txt; rm history/1/hypothesis.md; mkdir history/9"
    start_with(project, command(f"{note}; {spoil}; echo $RSIS_ROUND >harness/knows"))

    project.run("loop", "--rounds", 3)

    second, third = ((tmp_path / number).read_text() for number in "23")
    assert "hypothesis.md\nverdict.txt\ndiscard\n" in second
    assert third == second.replace("history:\n1\n", "history:\n1\n2\n") != second
