"""Each option of `[gate]`, from rsis.toml through `judge` to `verify`."""

import json
import sys

import pytest

from support.cli import counting_files
from support.model_server import ModelServer

pytestmark = pytest.mark.slow


EXACT = "deterministic = true"
# Validation is t20 to t39, so `knows = 20 + n` passes n of its 20 tasks.
SPLIT = "split = {{ train = {}, validation = {}, holdout = {} }}\n".format(
    *(json.dumps([f"t{n}" for n in range(first, first + 20)]) for first in (0, 20, 40))
)


def started(project, gate, *, knows=20, harness="", suite="", files=None):
    more = f"{SPLIT}{suite}\n[gate]\n{gate}"
    project.write(counting_files(knows=knows, harness=harness, more=more) | (files or {}))
    project.commit("baseline")
    project.run("start")


def judged(project, **files):
    project.commit("an edit", {name: f"{content}\n" for name, content in files.items()})
    return project.json("judge")


def ending(judgement):
    return judgement["verdict"], judgement["reason"]


def verifies(project):
    return project.json("verify")["ok"]


@pytest.mark.parametrize(
    ("policy", "to_keep", "to_give_up"),
    [("explore", 7, 28), pytest.param("thorough", 8, 77, marks=pytest.mark.slow)],
)
def test_a_policy_sets_how_soon_the_test_stops(project, policy, to_keep, to_give_up):
    started(project, f'policy = "{policy}"', harness=EXACT)
    idle, perfect = judged(project, notes="idle"), judged(project, knows=40)
    assert (ending(idle), idle["figures"]["pairs"]) == (("discard", "futile"), to_give_up)
    assert (ending(perfect), perfect["figures"]["pairs"]) == (("keep", "better"), to_keep)
    assert verifies(project)


def test_campaign_scope_asks_more_of_each_later_comparison(project):
    started(project, 'policy = "paired"\nscope = "campaign"', harness=EXACT)
    judged(project, notes="idle")
    kept = judged(project, knows=40)
    second_share = 0.05 * 10 / (11 * 12)
    assert kept["verdict"] == "keep"
    assert 1 <= kept["figures"]["wealth"] / 1e6 * second_share < 1.9
    assert verifies(project)


def test_a_large_gain_that_fails_a_must_pass_task_is_discarded_after_one_trial(project):
    started(project, 'must_pass = ["t39"]')
    nearly = judged(project, knows=39)
    assert (ending(nearly), nearly["trials"]) == (("discard", "must_pass"), 1)
    assert ending(judged(project, knows=40)) == ("keep", "better")
    assert verifies(project)


def test_a_must_pass_task_outside_validation_is_refused(project):
    project.write(counting_files(more=f'{SPLIT}[gate]\nmust_pass = ["t3"]'))
    assert "`gate.must_pass` names 't3'" in project.error("plan", code=2)["message"]


def test_the_screen_drops_an_idle_edit_early_and_passes_a_gain_to_the_test(project):
    started(project, 'policy = "screened"', knows=24)
    first, second = judged(project, notes="idle"), judged(project, notes="idle again")
    assert ending(first) == ending(second) == ("discard", "screened_out")
    assert second["trials"] < first["trials"] <= 32  # the paired test would take 70 or more
    assert "on train" not in project.run("judge").stdout
    assert ending(judged(project, knows=40)) == ("keep", "better")
    assert verifies(project)


def test_a_metric_to_minimise_works_through_its_range(project):
    files = {
        "harness/answer.sh": "cat seconds\n",
        "harness/seconds": "240\n",
        "grader/grade.sh": """sed 's/.*"output":"\\([0-9]*\\).*/\\1/'\n""",
    }
    suite = 'verifier = { path = "grader", run = "sh grade.sh" }\nrange = [300, 0]'
    started(project, "", harness=EXACT, suite=suite, files=files)
    slower, faster = judged(project, seconds=900), judged(project, seconds=60)
    assert (slower["verdict"], slower["candidate_score"]) == ("discard", 0)
    assert (faster["verdict"], faster["incumbent_score"], faster["candidate_score"]) == ("keep", 0.2, 0.8)
    assert verifies(project)


def test_a_smaller_harness_is_kept_only_if_it_is_as_good_as_h0(project):
    gate = 'policy = "cheaper"\ncost = "size"'
    started(project, gate, knows=36, harness=EXACT, files={"harness/notes": "x" * 100})
    larger = judged(project, notes="x" * 200)
    assert (ending(larger), larger["trials"]) == (("discard", "not_cheaper"), 0)
    smaller = judged(project, notes="x" * 49)
    assert ending(smaller) == ("keep", "cheaper")
    assert smaller["figures"]["incumbent_cost"] - smaller["figures"]["candidate_cost"] == 50
    assert ending(judged(project, notes="", knows=26)) == ("discard", "not_as_good")
    assert ending(judged(project, knows=36)) == ("keep", "cheaper")
    assert verifies(project)


ASKS_A_MODEL = """
import json, os, urllib.request
body = {"model": os.environ["RSIS_MODEL"], "messages": [{"role": "user", "content": open("prompt").read()}]}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
urllib.request.urlopen(urllib.request.Request(address, json.dumps(body).encode(), headers)).read()
print(input().split()[0])
"""


@pytest.mark.parametrize(
    ("cost", "limit", "costs"), [("tokens", 200, (102, 12)), ("usd", 2e-4, (103_000, 13_000))]
)
@pytest.mark.long
def test_a_shorter_prompt_is_kept_for_what_the_gateway_metered(project, cost, limit, costs):
    files = {"harness/answer.sh": f"{sys.executable} -S ask.py\n", "harness/ask.py": ASKS_A_MODEL}
    project.env["OPENAI_API_KEY"] = "sk-scripted-0123456789"
    with ModelServer() as server:
        gate = f'policy = "cheaper"\ncost = "{cost}"\nlimit = {limit}\n[model]\n{server.toml(max_tokens=9)}'
        started(project, gate, harness=EXACT, files=files | {"harness/prompt": "word " * 100})
        assert ending(judged(project, prompt="word " * 150)) == ("discard", "not_cheaper")
        shorter = judged(project, prompt="word " * 10)
    assert ending(shorter) == ("keep", "cheaper")
    assert (shorter["figures"]["incumbent_cost"], shorter["figures"]["candidate_cost"]) == costs
    assert verifies(project)
