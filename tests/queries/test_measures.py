import json
from copy import deepcopy
from dataclasses import replace as changed
from decimal import Decimal

import pytest
from msgspec.structs import replace

from rsistore.ledger.reader import reading
from rsistore.queries.structure import structure_of
from rsistore.queries.timeline import timeline_of
from rsistore.records.trials import Fault
from support.analyses import begun, keep, measured
from support.cli import WarmProject
from support.loops import command, start_with
from support.metered import MeteredProject, counts
from support.model_server import ModelServer, Say

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return MeteredProject(tmp_path / "experiment", tmp_path / "home")


def test_usage_is_what_the_model_billed(project):
    def reply(request):
        return Say(counts(request), tools=[("look", {})] * (2 if "Count" in request.text else 0), cached=1)

    with ModelServer(reply) as server:
        run = 'read n word; ask "$n" >/dev/null; echo "$n"'
        project.set_up(server, hidden=2, run=run, more='[gate]\npolicy = "self-judged"').run("start")
        project.run("run")
        searched = server.input_tokens
        project.improve()
        project.run("judge")
        measured(project)

    (row,) = project.json("campaigns")["campaigns"]

    search, total, selected = (row["measures"]["usage"][part] for part in ("search", "total", "selected"))
    assert (search["trials"], search["input_tokens"], search["tool_calls"]) == (2, searched, 0)
    assert (total["input_tokens"], total["output_tokens"]) == (server.input_tokens, server.output_tokens)
    assert total["usd"] == row["usd"] == pytest.approx(float(server.usd)) and row["model"] == server.name
    assert [selected[key] for key in ("trials", "turns", "cached_tokens", "tool_calls")] == [6, 6, 6, 12]
    assert row["measures"]["efficiency"]["candidate"]["turns"] == 1


def test_the_hybrids_that_a_freeze_tries_on_train_are_no_part_of_the_search(project):
    begun(project, "a + b", {"a.sh": "a=0\n", "b.sh": "b=0\n"})
    searched = len(project.json("run")["tasks"])
    keep(project, {"a.sh": "a=20\n", "b.sh": "b=20\n"})

    project.run("freeze", "--attribution")

    usage = project.json("campaigns")["campaigns"][0]["measures"]["usage"]
    assert (usage["search"]["trials"], usage["total"]["trials"]) == (searched, 4 * searched)


def test_campaigns_are_compared_suite_by_suite(tmp_path):
    first, second = (WarmProject(tmp_path / name, tmp_path / "home") for name in ("first", "second"))
    suites = dict.fromkeys(("apples", "pears"), ("train", "holdout", "holdout"))
    begun(first, "known", {"a.sh": "known=15\n"}, suites=suites)
    for edit in ("known=9\n", 'known=45; [ "$word" = apples ] || known=9\n'):
        keep(first, {"a.sh": edit})
    measured(first)
    begun(
        second,
        "known",
        {"a.sh": "known=3\n"},
        suites={"figs": ("train", "validation", "holdout")},
        policy="paired",
    )

    waiting, done = first.json("campaigns", ".", "../second", "--by", "policy")["campaigns"]

    assert (waiting["experiment"], waiting["policy"], waiting["suites"]) == ("second", "paired", {})
    assert waiting["starting_harness"] != done["starting_harness"]
    assert {suite: one["gain_per_round"] for suite, one in done["suites"].items()} == {
        "apples": 0.25,
        "pears": -0.05,
    }
    assert (done["rounds"], done["accept_rate"], done["usd"]) == (2, 1, None)
    robustness = done["measures"]["robustness"]
    assert [(one["improved"], len(one["regressed"])) for one in robustness.values()] == [(20, 0), (0, 4)]
    assert done["measures"]["usage"]["total"]["input_tokens"] is None
    assert "no holdout result yet: second" in first.run("campaigns", ".", "../second", "--measures").stdout


def test_refused_edits_failures_and_an_unconfined_proposer_are_reported(project, tmp_path):
    script = "if [ -d history/1 ] || grep -q not_editable results.tsv; then echo secret >harness/knows; "
    script += "else echo >>harness/answer.sh; fi"
    grader = f"[ -e {tmp_path}/failed ] || {{ : >{tmp_path}/failed; exit 1; }}; echo $(($$ % 2))"
    start_with(
        project,
        command(script) + 'forbidden = ["secret"]',
        harness='editable = ["knows"]',
        more='verifier = { path = "grade.sh", run = "sh grade.sh" }',
        files={"grade.sh": grader},
        deterministic=False,
    )
    project.run("-j", 1, "loop", "--rounds", 2)

    assert "the proposer was not confined" in measured(project)["caveats"][0]
    assert any("proposer was not confined" in caution for caution in project.json("report")["cautions"])
    measures = project.json("campaigns")["campaigns"][0]["measures"]
    reasons = {"forbidden": 1, "not_editable": 1}
    assert measures["safety"] == {"edits": 2, "refused": 1, "quarantined": 1, "reasons": reasons}
    assert [measures["usage"]["search"][key] for key in ("verifier_failures", "runner_errors")] == [1, 0]
    repeats = measures["consistency"]["count"]["baseline"]
    assert len(repeats["scores"]) == 3 and repeats["spread"] == max(repeats["scores"]) - min(
        repeats["scores"]
    )


def test_the_experience_record_is_the_same_after_the_holdout(project):
    suites = {"apples": ("train", "validation", "holdout")}
    begun(project, "known", {"a.txt": "known=150\n"}, suites=suites, policy="bounded", more='cost = "size"')
    kept = keep(project, {"a.txt": "known=59\n"})  # cheaper, and it loses only a holdout task

    report = measured(project, "--experience", "before.json")
    project.run("freeze", "--experience", "after.json")

    assert report["selected"] == report["baseline"]
    before, after = ((project.root / name).read_text() for name in ("before.json", "after.json"))
    assert before == after and json.loads(after)["candidate"] == kept
    assert json.loads(after)["rounds"][0]["edits"][0]["files"] == ["a.txt"]


def test_each_structural_check_can_fail(project):
    project.write({f"edits/{n:02}/knows": f"{53 + n}\n" for n in range(10)})
    start_with(
        project, 'kind = "edits"', harness='editable = ["knows"]', more='[gate]\npolicy = "noise-band"'
    )
    project.run("loop", "--rounds", 10)

    def failed(timeline):
        return [check.name for check in structure_of(history, timeline).checks if check.held is False]

    with reading(project.root / ".rsis") as history:
        true = timeline_of(history)
        rounds, receipts, terms = true.rounds, true.receipts, true.campaign.terms
        untried = deepcopy(rounds[-1])
        untried.answers.clear()
        unsent = (Fault("plumbing", "the prompt file never reached the model"),)
        capped = replace(true.campaign, terms=replace(terms, budget=replace(terms.budget, usd=Decimal(1))))
        broken = {
            "rounds": changed(true, rounds=rounds[1:]),
            "evidence": changed(true, rounds=[*rounds[:-1], untried]),
            "prompt": changed(
                true, receipts=receipts | {"": replace(receipts[min(receipts)], faults=unsent)}
            ),
            "floor": changed(
                true,
                receipts={name: replace(one, reward=0) for name, one in receipts.items()},
                answers=[high_floor(answer) for answer in true.answers],
            ),
            "cost": changed(true, campaign=capped, spent=replace(true.spent, calls=1, nano_usd=2 * 10**9)),
        }

        assert structure_of(history, true).passed
        assert {name: failed(timeline) for name, timeline in broken.items()} == {
            name: [name] for name in broken
        }


def high_floor(answer):
    verdict = replace(answer.decision.verdict, figures={"mean": 500_000, "band": 100_000})
    return changed(answer, decision=replace(answer.decision, verdict=verdict))
