import pytest

from support.analyses import begun, keep, measured

pytestmark = pytest.mark.slow


def by_modules(report):
    return {"+".join(row["modules"]): row for row in report["analyses"]["attribution"]}


def test_it_finds_a_gain_planted_in_one_module(project):
    begun(project, "known", {"prompts/a.sh": "known=15\n", "tools/b.sh": "idle=0\n", "notes.sh": ":\n"})
    keep(project, {"prompts/a.sh": "known=45\n", "tools/b.sh": "idle=1\n", "notes.sh": ": more\n"})

    report = measured(project, "--module", "Guidance=prompts/", "--module", "Action = ./tools/, *.py")

    drops = {name: row["suites"]["apples"] for name, row in by_modules(report).items()}
    assert {name: drop["lift"] for name, drop in drops.items()} == {"Guidance": 0.5, "Action": 0, "other": 0}
    assert [name for name, drop in drops.items() if drop["finding"] == "gain"] == ["Guidance"]
    assert report["selected"] == report["candidate"]


@pytest.mark.parametrize(
    ("limit", "kind", "size"), [("a * b", "interaction", 0.5), ("a + b", "no_interaction", 0)]
)
def test_it_tells_a_gain_that_needs_two_modules_from_two_gains(project, limit, kind, size):
    begun(project, f"({limit}) * 30", {"a.sh": "a=0\n", "b.sh": "b=0\n"})
    keep(project, {"a.sh": "a=1\n", "b.sh": "b=1\n"})

    rows = by_modules(measured(project, "--attribution"))

    assert rows["a.sh"]["suites"]["apples"]["lift"] == rows["b.sh"]["suites"]["apples"]["lift"] == 0.5
    pair = rows["a.sh+b.sh"]
    assert (pair["kind"], pair["interaction"]["apples"]["size"]) == (kind, size)
    shown = project.run("show", "holdout_consumed").stdout
    assert ("it helps, but interacts with b.sh" in shown) == (kind == "interaction")


def test_modules_that_break_alone_go_back_together(project):
    files = {"a.sh": "old() { known=15; }\n", "b.sh": "old || exit 1\n", "c.sh": "idle=0\n"}
    begun(project, "known", files)
    keep(project, {"a.sh": "new() { known=45; }\n", "b.sh": "new || exit 1\n", "c.sh": "idle=1\n"})

    report = measured(project, "--attribution")

    rows = by_modules(report)
    kinds = {
        "a.sh": "not_identifiable",
        "b.sh": "not_identifiable",
        "c.sh": "module",
        "a.sh+b.sh": "interaction",
    }
    assert {name: row["kind"] for name, row in rows.items()} == kinds
    assert rows["a.sh+b.sh"]["coupled"] and rows["a.sh+b.sh"]["suites"]["apples"]["lift"] == 0.5
    assert report["analyses"]["ungraded"] == 0  # no broken hybrid reached the holdout


def test_crashes_without_a_module_are_counted_apart_from_its_gain(project):
    begun(project, "60", {"a.sh": '[ "$n" -lt 48 ] || exit 1\n', "b.sh": "idle=0\n"})
    keep(project, {"a.sh": ":\n", "b.sh": "idle=1\n"})

    row = by_modules(measured(project, "--attribution"))["a.sh"]

    assert (row["suites"]["apples"]["lift"], row["suites"]["apples"]["finding"]) == (0, "inconclusive")
    assert row["crashes"] == {"apples": {"without": 8, "candidate": 0, "pairs": 40}}
    assert "8 of 40 trials crashed without it" in project.run("show", "holdout_consumed").stdout


def test_the_cost_is_forecast_before_it_is_spent(project):
    modules = {f"{name}.sh": f"{name}=0\n" for name in "abc"}
    begun(project, "(a + b + c) * 20", modules)
    keep(project, {name: text.replace("0", "1") for name, text in modules.items()})
    before = project.json("status")["trials"]

    said = project.run("freeze", "--attribution").stderr

    assert "up to 140 train trials now, and can add from 120 to 240 trials" in said
    assert project.json("status")["trials"] - before == 140
    assert project.json("freeze")["cost"]["trials"] == 2 * 40 + 240


def test_a_mistaken_declaration_freezes_nothing(project):
    begun(project, "a", {"a.sh": "a=0\n"})
    assert "nothing was kept" in project.error("freeze", "--attribution", code=2)["message"]
    keep(project, {"a.sh": "a=9\n"})
    mistakes = {
        "is not NAME=PATTERN": ["--module", "Guidance"],
        "matches no file": ["--module", "Guidance=prompts/"],
        "in both A and B": ["--module", "A=a.sh", "--module", "B=*.sh"],
        "deterministic": ["--control"],
        "frontier": ["--finalists"],
        "is this experiment": ["--with", "."],
        "has no store": ["--with", "harness"],
    }

    for cause, options in mistakes.items():
        assert cause in project.error("freeze", *options, code=2)["message"]

    assert project.json("status")["refs"]["frozen_candidate"] is None
