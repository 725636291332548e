import pytest
from scipy.stats import binomtest

from rsistore.campaign.label import give_label
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import reading
from rsistore.queries.labels import agreement_change


def trials_of(project, reward):
    rows = project.json("export", "trials")["rows"]
    return [row["receipt"] for row in rows if row["reward"] == reward]


def test_labels_are_signed_counted_and_change_no_verdict(frozen):
    passed, failed, before = trials_of(frozen, 1), trials_of(frozen, 0), frozen.json("status")
    assert "no graded trial has a label yet" in frozen.run("label").stdout
    frozen.run("label", passed[0][:7], "pass")
    frozen.run("label", passed[1], "PASS")
    frozen.run("label", passed[1], "fail", "-m", "a lucky guess")
    frozen.run("label", failed[0], "fail")
    frozen.run("label", failed[1], "pass")
    assert frozen.json("label", failed[1], "clear")["label"] is None
    found = frozen.json("label")
    exact = pytest.approx(list(binomtest(2, 3).proportion_ci()))
    counts = {"graded": 3, "agreed": 2, "false_passes": 1, "false_fails": 0}
    assert found["agreement"] == {**counts, "rate": 2 / 3, "interval": exact}
    assert [(one["receipt"], one["note"]) for one in found["disagreements"]] == [(passed[1], "a lucky guess")]
    assert "a lucky guess" in frozen.run("label").stdout
    assert frozen.json("verify")["ok"] and frozen.json("status") == before


def test_a_note_keeps_no_secret_and_is_withheld_with_the_feedback(frozen, tmp_path):
    frozen.env["OPENAI_API_KEY"] = key = "sk-0123456789abcdef"
    frozen.run("label", trials_of(frozen, 0)[0], "pass", "-m", f"it used {key}")
    note = frozen.json("label")["disagreements"][0]["note"]
    assert note.startswith("it used") and key not in note
    frozen.run("bundle", "-o", tmp_path / "b.bundle", "--withhold", "tasks")
    assert frozen.json("label", "-C", tmp_path / "b.bundle")["disagreements"][0]["note"] == "[withheld]"


def test_what_cannot_be_labelled(frozen):
    receipt, head = trials_of(frozen, 0)[0], frozen.json("verify")["head"]
    assert "not a trial's receipt" in frozen.error("label", "HEAD", "pass", code=2)["message"]
    assert frozen.error("label", receipt, code=2)["kind"] == "usage"
    assert frozen.error("label", receipt, "pass", "-m", "x" * 20_000, code=2)["kind"] == "too_large"
    frozen.run("label", receipt, "clear")
    assert frozen.json("verify")["head"] == head


def test_another_verifier_agrees_more_only_past_chance(frozen):
    failed = trials_of(frozen, 0)[:7]
    for receipt in failed:
        give_label(Experiment(frozen.root, frozen.home, {}), receipt, "pass")
    with reading(frozen.root / ".rsis") as history:
        none, five, six = (
            agreement_change(history, {receipt: float(n < passes) for n, receipt in enumerate(failed)})
            for passes in (0, 5, 6)
        )
        assert agreement_change(history, {}) is None
    assert (none.finding, five.finding, six.finding) == ("unclear", "unclear", "more")
    assert (six.before.agreed, six.after.agreed, set(six.mended), six.broken) == (0, 6, set(failed[:6]), [])
