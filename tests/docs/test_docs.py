"""The manual's commands and Python run as printed."""

import json
import os
import re

import pytest

from support.containers import require
from support.docs import ROOT, blocks_of, follow, lines_not_printed
from support.model_server import ModelServer, Say

PAID_MODEL = "openai/gpt-5-mini"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", ["docs/tutorial.md", "docs/compare.md", "docs/python.md", "docs/workspaces.md", "docs/grading.md"]
)
def test_a_page_prints_what_it_shows(project, page):
    blocks = [block for block in blocks_of(page) if block.mark != "model"]
    assert lines_not_printed(blocks, follow(blocks, project)) == []


@pytest.mark.slow
def test_the_readme_runs_to_a_verdict(project):
    assert re.search(r"KEEP|keep", follow(blocks_of("README.md"), project))


def test_a_verdict_takes_twelve_lines_of_python_from_an_empty_folder(project):
    first = blocks_of("docs/python.md")[0]
    assert len(first.text.splitlines()) <= 12
    assert follow([first], project) == "keep\n"


@pytest.mark.parametrize("page", ["tutorial", "compare", "python", "existing-agent", "workspaces", "grading"])
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", (ROOT / f"docs/{page}.md").read_text("utf-8"))
    assert links and [link for link in links if not (ROOT / "docs" / link).exists()] == []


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
    [example] = [block.text for block in blocks_of("docs/python.md") if block.mark == "model"]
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
            for block in blocks_of("docs/existing-agent.md")
        ]
        assert server.api_base in json.dumps(blocks)
        printed = follow(blocks, project)
    assert re.search(r"KEEP .* tell it to compute\n +0.00 → 1.00", printed), printed
    assert project.json("status")["spent"]["usd"] == pytest.approx(float(server.usd), abs=1e-5)
