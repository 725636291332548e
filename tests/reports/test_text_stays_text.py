import csv
import io
import os
import pty

import pytest
from markdown_it import MarkdownIt

from rsistore.exchange.exporters.sheets import CELL_CHARACTERS, write_csv
from rsistore.records.trials import Fault
from support.cli import Project
from support.reports import FILE_NAME, FORMULA, HOSTILE, MARKUP, SUITE, Parsed, steering_characters

SPELLED_OUT = FORMULA + r" \x1b]0;title\x07\x1b[2J\x9b31m\u202e"


def test_in_the_page(finished, tmp_path):
    finished.run("report", "-o", tmp_path / "page.html", "--title", HOSTILE)
    page = Parsed(tmp_path / "page.html")
    assert not page.tags & {"script", "img", "u"} and ("id", "planted") not in page.attributes
    assert not [name for name, _ in page.attributes if name.startswith("on") or name == "src"]
    assert not steering_characters(page.text)
    for shown in (
        f"Task39 {SPELLED_OUT} {MARKUP}",
        f"Output{SPELLED_OUT} {MARKUP}",
        f"+{MARKUP}",
        "=1+1 <img src=x>",
    ):
        assert shown in page.text
    assert SUITE in page.text


def test_in_the_summary(finished, tmp_path):
    finished.run("report", "-o", tmp_path / "summary.md")
    summary = (tmp_path / "summary.md").read_text()
    (tmp_path / "shown.html").write_text(MarkdownIt("commonmark").enable("table").render(summary))
    shown = Parsed(tmp_path / "shown.html")
    assert not shown.tags & {"script", "img", "a", "b", "i"} and not steering_characters(summary)
    assert f"+{MARKUP} +````" in shown.text
    assert shown.text.count(MARKUP) == 3  # two rounds' messages, and the diff
    assert "+0.67" in shown.text and "They are not results" in shown.text


def test_in_the_terminal(finished, tmp_path):
    project = finished.copy(tmp_path)
    project.write({f"notes/{FILE_NAME}": HOSTILE})
    trial = next(row for row in project.json("export", "trials")["rows"] if row["reward"] == 0)
    decision = project.json("export", "decisions")["rows"][1]["decision"]
    quoting = [
        ["log"],
        ["log", "--graph"],
        ["show", "H1"],
        ["show", trial["receipt"]],
        ["diff", "H0", "H1"],
        ["export", "trials"],
        ["export", "rounds"],
    ]
    others = [
        ["attach", "notes"],
        ["restore", "H1"],
        ["show", "HEAD"],
        ["show", decision],
        ["show", "H1", "--json"],
        ["export", "trials", "--format", "jsonl"],
        ["report", "-o", f"{FILE_NAME}.md"],
        ["bundle", "-o", f"{FILE_NAME}.bundle"],
        ["redact", f"HEAD:{FILE_NAME}", "-m", HOSTILE],
        ["log", "--ledger"],
        ["verify"],
    ]
    done = [*finished.printed, *(project.run(*line) for line in quoting + others)]
    done += [project.run("cat", "H1:missing", code=2), project.run("show", HOSTILE, code=2)]
    for one in done:
        assert not steering_characters(one.stdout + one.stderr), one.args
        if list(one.args) in quoting:
            assert r"\x1b" in one.stdout, one.args


def test_in_the_terminal_while_training(searched, tmp_path):
    project = searched.copy(tmp_path)
    project.env["HOLD"] = searched.env["HOLD"]
    done = [project.run("run"), project.run("plan"), project.run("doctor", code=None)]
    assert FORMULA in done[0].stdout
    assert not steering_characters("".join(one.stdout + one.stderr for one in done))


def test_cat_is_exact_into_a_pipe_and_harmless_on_a_terminal(finished):
    assert steering_characters(finished.run("cat", f"H1:{FILE_NAME}").stdout)
    screen, terminal = pty.openpty()
    with Project(finished.root, finished.home).spawn("cat", f"H1:{FILE_NAME}", stdout=terminal) as process:
        assert process.wait() == 0
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert MARKUP in shown and not steering_characters(shown)


def test_in_a_spreadsheet(finished):
    tables = {
        name: finished.run("export", name).stdout for name in ("trials", "decisions", "rounds", "holdout")
    }
    for name, table in tables.items():
        cells = [cell for row in csv.reader(io.StringIO(table)) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "@"))], name
        assert any(cell.startswith("'=") for cell in cells), name


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=A1", "+A1", "-1+A1", "@SUM(A1)", " \t=A1", "\n=A1", "＝A1")),
        ("\r=A1", r"\r=A1"),
        ("-5\n", "-5\n"),
        ('a",=A1', 'a",=A1'),
    ],
)
def test_a_cell(text, cell):
    write_csv(["source", "detail"], [Fault("sandbox", text)], out := io.StringIO(newline=""))
    assert list(csv.reader(io.StringIO(out.getvalue())))[1] == ["sandbox", cell]


def test_a_cell_fits_in_a_spreadsheet():
    write_csv(["source", "detail"], [Fault("sandbox", "x" * (CELL_CHARACTERS + 1000))], out := io.StringIO())
    assert len(out.getvalue()) < 32_767 and "1,000 characters left out" in out.getvalue()
