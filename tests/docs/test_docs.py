"""The manual's commands and Python run as printed."""

import json
import os
import re
from pathlib import Path

import click
import pytest

from rsis.main import rsis
from support.containers import require
from support.docs import ROOT, blocks_of, follow, lines_not_printed
from support.model_server import ModelServer, Say

PAID_MODEL = "openai/gpt-5-mini"
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]

# These go on from a campaign that has kept an edit. The other pages begin in an empty folder.
IN_A_CAMPAIGN = {"viewer.md", "analyses.md", "reports.md", "sharing.md", "upkeep.md", "format.md"}
# Each of these needs a model or a package, and has a test of its own.
FOLLOWED_ELSEWHERE = {"repository.md", "existing-agent.md", "plugins.md"}


def has_commands(page):
    return any(block.language == "sh" for block in blocks_of(page))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if has_commands(page) and Path(page).name not in FOLLOWED_ELSEWHERE]
)
def test_a_page_prints_what_it_shows(project, page):
    blocks = [block for block in blocks_of(page) if block.mark != "model"]
    if Path(page).name in IN_A_CAMPAIGN:
        tutorial = [block for block in blocks_of("docs/start/tutorial.md") if block.language == "sh"]
        blocks = [*tutorial[:3], *blocks]
    assert lines_not_printed(blocks, follow(blocks, project)) == []


def test_each_command_in_the_manual_has_the_options_that_it_is_given():
    typed = set()
    for page in PAGES:
        text = (ROOT / page).read_text("utf-8")
        typed |= {*re.findall(r"(?:`|^|&& )rsis (?!COMMAND)((?:[^`&#|>\n\"']|\"[^\"\n]*\")*)", text, re.M)}
    typed.remove("import scores earlier.txt --set out_of=100")  # A plugin's, which is not installed here.
    assert len(typed) > 80
    for line in typed:
        command, words = rsis, re.sub(r"^-C \S+ ", "", re.sub('"[^"]*"', "TEXT", line)).split()
        while isinstance(command, click.Group) and words:
            command = command.get_command(click.Context(rsis), words.pop(0))
        assert command, line
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("-")} <= known, line


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```$", "", path.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_each_page():
    linked = {}
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")
        ):
            path = ((ROOT / page).parent / target).resolve() if target else ROOT / page
            assert path.exists() and (not anchor or anchor in anchors_of(path)), (page, target, anchor)
            linked.setdefault(page, set()).add(path)
    assert {ROOT / page for page in PAGES[1:]} <= linked["README.md"]


def test_the_pages_that_the_code_names_exist():
    files = [path for folder in ("rsistore", "cli", "make") for path in (ROOT / folder).rglob("*.[pmt]*")]
    texts = [path.read_text("utf-8") for path in files if path.suffix in (".py", ".mk", ".toml")]
    named = {page for text in texts for page in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named and named <= set(PAGES)


def test_a_verdict_takes_twelve_lines_of_python_from_an_empty_folder(project):
    first = blocks_of("docs/guides/python.md")[0]
    assert len(first.text.splitlines()) <= 12
    assert follow([first], project) == "keep\n"


@pytest.mark.slow
def test_the_python_page_calls_a_metered_model_from_a_notebook(project):
    import nbclient
    import nbformat

    def model(request):
        number = int(re.search(r"\d+", request.last)[0])
        return str(number**2) if "alone" in request.text else f"It is {number**2}."

    asynchronous = """
import asyncio
asyncio.get_running_loop()
async def right(trial):
    await asyncio.sleep(0)
    return int(trial.input.split()[2]) ** 2
print(rsistore.compare(lambda trial: "?", right, tasks=tasks).verdict)
"""
    [example] = [block.text for block in blocks_of("docs/guides/python.md") if block.mark == "model"]
    with ModelServer(model) as server:
        local = {"name": server.name, "api_base": server.api_base, "max_tokens": 100}
        local["usd_per_million"] = {"input": 1, "output": 2}
        cells = [example.replace(json.dumps({"name": PAID_MODEL}), json.dumps(local)), asynchronous]
        assert server.api_base in cells[0]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        nbclient.NotebookClient(notebook, timeout=600).execute(cwd=os.fspath(project.root), env=project.env)
    paid, awaited = ("".join(output["text"] for output in cell.outputs).split() for cell in notebook.cells)
    assert (paid[0], awaited) == ("keep", ["keep"])
    assert 0 < float(paid[1]) <= server.usd


@pytest.mark.slow
@pytest.mark.long
def test_the_how_to_improves_mini_swe_agent(project):
    def model(request):
        if not request.body.get("tools"):
            return "OK"
        answer = f"$(({request.last.removeprefix('Work out ')}))" if "Compute" in request.text else "42"
        return Say(
            tools=[("bash", {"command": f"echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo {answer}"})]
        )

    require("bwrap")
    project.write(
        {"tasks.csv": "input,target\n" + "".join(f"Work out {n} * 7,{n * 7}\n" for n in range(100, 200))}
    )
    with ModelServer(model) as server:
        # Each trial takes seconds to import litellm, so the pilot and the gate are cut to a few.
        local = server.toml() + "\n[gate]\nalpha = 0.8\n"
        blocks = [
            block._replace(
                text=block.text.replace(f'name = "{PAID_MODEL}"\n', local).replace("pilot 4", "pilot 1")
            )
            for block in blocks_of("docs/guides/existing-agent.md")
        ]
        assert server.api_base in json.dumps(blocks)
        printed = follow(blocks, project)
    assert re.search(r"KEEP .* tell it to compute\n +0.00 → 1.00", printed), printed
    assert project.json("status")["spent"]["usd"] == pytest.approx(float(server.usd), abs=1e-5)
