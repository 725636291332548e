"""A program beside each trial, through `rsis` itself."""

import json
import socket
from urllib.parse import urlsplit

import pytest

import rsistore
from rsistore.limits import STATE_BYTES
from support.cli import WarmProject
from support.cluster import ray_variables
from support.containers import BASE_IMAGE, EVERY_KIND, require
from support.environments import GRADER, with_environment
from support.loops import command, text_below
from support.model_server import Hang, ModelServer, Say, Status

pytestmark = pytest.mark.slow

RUN = "true && python3 -IS -u serve.py"


@pytest.fixture
def project(tmp_path):
    return WarmProject(tmp_path / "experiment", tmp_path / "home")


def only_trial(project, *options):
    project.commit("try")
    [trial] = project.json("run", *options)["tasks"]
    return project.json("show", trial["receipt"])


def outcomes(project):
    return [row["outcome"] for row in project.json("export", "trials")["rows"]]


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_harness_reaches_it_in_each_sandbox_and_its_calls_are_metered_apart(project, kind):
    require(kind)
    image = f'image = "{BASE_IMAGE}"' if kind == "docker" else ""
    confined = f'sandbox = "{kind}"\n{image}\nmounts = [".."]' * (kind != "process")
    with ModelServer("a lamp") as server:
        with_environment(project, harness=confined, model=server.toml())
        with (project.root / "harness/client.py").open("a") as client:
            print(f"print(os.path.exists('{project.root}/shop/serve.py'))", file=client)
        shown = only_trial(project)
    seen = kind == "process"
    assert (shown["trial"]["reward"], shown["trial"]["output"]) == (1, f"sees {[seen, seen]}\n{seen}\n")
    assert shown["state"] == "==> basket <==\na lamp"
    assert shown["environment_log"].startswith("open, with seed True")
    receipt = shown["receipt"]
    assert (receipt["usage"]["calls"], receipt["environment"]["usage"]["calls"]) == (0, 1)
    [row] = project.json("export", "trials")["rows"]
    assert row["environment_usd"] == pytest.approx(float(server.usd)) != 0
    project.run("verify")


def test_it_runs_on_a_ray_worker(project, tmp_path):
    project.env |= ray_variables(tmp_path / "refused")
    shown = only_trial(with_environment(project, actions="hint"), "--runner", "ray", "-j", 1)
    assert (shown["trial"]["reward"], shown["state"]) == (1, "==> basket <==\na lamp")


def test_the_state_is_graded_again_until_what_the_environment_is_given_changes(project):
    with_environment(project, actions="hint").write({"grade.sh": "exit 3"}).commit("try")
    assert "only its verifier runs again" in project.error("run", code=4)["hint"]
    project.write({"grade.sh": GRADER})
    ran = project.json("run")
    assert (ran["ran"], ran["tasks"][0]["reward"]) == (0, 1)
    assert project.run("cat", f"{ran['tasks'][0]['receipt']}:basket").stdout == "a lamp"
    project.write({"grade.sh": GRADER.replace("lamp", "rug")})
    assert project.json("regrade")["suites"]["shop"]["after"] == 0
    for edit in (("shop/serve.py", "open,", "opened,"), ("tasks.jsonl", '"x"', '"y"')):
        assert project.edit(*edit).json("run")["ran"] == 1
    project.run("verify")


@pytest.mark.parametrize(
    ("run", "actions", "said", "runs"),
    [
        ("echo no database; exit 3", "a", "exited with 3 before it listened: no database", 2),
        (RUN, "exit1", "exited with 1 before the trial was over: open, with seed True the till broke", 1),
        (RUN, "exit0", "exited with 0 before the trial was over", 1),
        (f"{RUN}; exit 5", "a", "exited with 5 after SIGTERM", 1),
        (f"truncate -s {STATE_BYTES + 1} $RSIS_STATE/big; {RUN}", "a", "left a state of over", 1),
    ],
)
def test_its_failure_is_no_score_and_a_harness_that_had_started_is_not_run_again(
    project, run, actions, said, runs
):
    with_environment(project, actions=actions).edit("rsis.toml", RUN, run).commit("try")
    if actions.startswith("exit"):  # or SIGTERM may come in the moment between its exit and the shell's
        project.edit("rsis.toml", "client.py", "client.py; sleep 0.3")
    assert f"the environment {said}" in project.error("run", code=4)["message"]
    assert outcomes(project) == ["infra"] * runs


def test_doctor_tries_it_and_one_that_never_listens_is_ended_with_its_children(project, tmp_path):
    with_environment(project, actions="hint", tasks=20)
    checks = {check["name"]: check for check in project.json("doctor")["checks"]}
    assert checks["environment"]["message"] == "that of shop listens, and ends when it is told to"
    with socket.create_server(("127.0.0.1", 0)) as watcher:
        line = f"socket.create_connection({watcher.getsockname()})"
        project.write({"shop/serve.py": f"import socket, time; line = {line}; print('lost'); time.sleep(99)"})
        project.edit("rsis.toml", 'serve.py" }', 'serve.py & wait", timeout = 2 }')
        assert "did not listen on 127.0.0.1 at $PORT within 2 s: lost" in project.run("doctor", code=2).stderr
        with watcher.accept()[0] as child:
            child.settimeout(10)
            assert child.recv(1) == b""
    project.edit("rsis.toml", '"shop"', '"."')
    assert "environment.path` holds the harness" in project.error("plan", code=2)["message"]


@pytest.mark.parametrize(
    ("reply", "budget", "said"),
    [
        (Status(401), "", "the environment got no reply from its model"),
        (Status(400), "", "a model call of the environment was refused"),
        ("a lamp", "[budget]\ntokens = 3", "the budget of 3 tokens cannot pay"),
    ],
)
def test_a_model_call_that_failed_is_no_score_though_the_environment_hid_it(project, reply, budget, said):
    with ModelServer(reply) as server:
        with_environment(project, model=server.toml() + budget).commit("try")
        assert said in project.error("run", code=4)["message"]
    assert set(outcomes(project)) <= {"infra", "interrupted"}


def test_a_harness_that_leaves_while_the_environment_waits_for_its_model_is_not_run_again(project):
    with ModelServer(Hang()) as server:
        with_environment(project, model=server.toml(), harness="timeout = 2").commit("try")
        assert "the environment got no reply" in project.error("run", code=4)["message"]
    assert outcomes(project) == ["infra"]


def test_a_judge_is_shown_the_state_apart_from_the_output(project):
    with ModelServer('{"feedback": "fine", "reward": 1}') as server:
        verifier = f'{{ model = "{server.name}", rubric = "Is it a lamp?" }}'
        with_environment(project, actions="hint", model=server.toml(), verifier=verifier)
        assert only_trial(project)["trial"]["reward"] == 1
    _, state = server.requests[0].last.split("\n\n<final-state-of-the-environment-")
    assert "==> basket <==\na lamp\n" in state and "sees" not in state


@pytest.mark.filterwarnings("ignore:only 11 tasks")
def test_functions_get_its_address_and_its_state(project, monkeypatch):
    def shop(prompts, trial):
        with socket.create_connection(("127.0.0.1", urlsplit(trial.environment_url).port)) as line:
            line.sendall(prompts["action"].encode() + b"\n")
            return line.makefile().read()

    def grade(output, task):
        return (task.state / "basket").read_text() == "a lamp"

    monkeypatch.chdir(with_environment(project, tasks=12).root)
    monkeypatch.setenv("RSIS_HOME", str(project.home))
    suite = {"environment": {"path": "shop", "run": RUN}}
    options = {"tasks": "tasks.jsonl", "settings": {"suites": {"main": suite}}, "all_tasks": True, "jobs": 4}
    compared = rsistore.compare({"action": "rug"}, {"action": "hint"}, run=shop, verifier=grade, **options)
    assert compared.verdict == "keep"


def test_a_campaign_pins_it_hides_it_and_shares_its_states(project, tmp_path):
    with_environment(project, actions="rug\nmat", harness='path = "."\ndeterministic = true', tasks=30)
    for name in ("client.py", "actions"):
        (project.root / "harness" / name).rename(project.root / name)
    edit = f"cp -r . {tmp_path}/view; echo hint >$RSIS_HARNESS/actions"
    with (project.root / "rsis.toml").open("a") as config:
        print(f"[proposer]\n{command(edit)}", file=config)
    project.commit("baseline")
    project.run("start")

    project.edit("shop/serve.py", "open,", "opened,").edit("rsis.toml", "true &&", ": &&")
    drift = project.error("loop", "--rounds", 1, code=3)["message"]
    assert "shop/serve.py was edited" in drift and "`suites.shop.environment.run`" in drift
    project.edit("shop/serve.py", "opened,", "open,").edit("rsis.toml", ": &&", "true &&")

    assert project.json("loop", "--rounds", 1, "-j", 4)["rounds"][0]["verdict"] == "keep"
    view = text_below(tmp_path / "view")
    assert "welcome" in view and not any(text in view for text in ("the till", "with seed", "a lamp"))
    project.run("gc")
    project.run("verify")
    project.run("report", "-o", page := tmp_path / "report.html")
    assert "Final state" in page.read_text() and "basket &lt;==" in page.read_text()
    for options, is_there in (((), True), (("--withhold", "outputs"), False)):
        project.run("bundle", "-o", bundle := tmp_path / f"{is_there}.rsis", *options)
        project.run("verify", bundle)
        receipt = project.json("export", "trials")["rows"][-1]["receipt"]
        shown = project.json("-C", bundle, "show", receipt)
        assert ("[withheld]" in shown["state"], "with seed" in shown["environment_log"]) == (
            not is_there,
            is_there,
        )

    project.run("init", tmp_path / "again", "--from", tmp_path / "True.rsis")
    again = WarmProject(tmp_path / "again", tmp_path / "reader")
    assert again.json("run", "-j", 4)["tasks"][0]["outcome"] == "scored"


def support_agent(request):
    """It plays both sides of the template's first task, in which an open order is to be cancelled."""
    if "tools" not in request.body:
        number = request.text.split("customer number is ")[1][:5]
        return "GOODBYE" if "Done" in request.last else f"I am {number}. Please cancel the lamp."
    if request.messages[-1]["role"] == "user":
        known = request.last.startswith("I am")
        return Say(tools=[("list_orders", {"customer": request.last[5:10]})]) if known else "Who is this?"
    if "cancelled" in request.last:
        return "Done."
    [lamp] = [number for number, order in json.loads(request.last).items() if order["item"] == "lamp"]
    return Say(tools=[("cancel", {"order": lamp})])


def test_the_conversation_template_is_graded_on_the_orders(project):
    project.run("init", "--template", "conversation")
    assert project.json("plan")["policy"]
    first, *_ = map(json.loads, (project.root / "tasks.jsonl").read_text().splitlines())
    shipped = json.loads(json.dumps(first).replace('"open"', '"shipped"').replace("cancelled", "shipped"))
    rows = [first | {"split": "train"}, shipped | {"id": "c02", "split": "train"}]
    project.write({"tasks.jsonl": "\n".join(map(json.dumps, rows))})
    with ModelServer(support_agent) as server:
        for model in ("gpt-5-mini", "gpt-4.1-mini"):
            project.edit("rsis.toml", f'{model}"', f'{model}"\napi_base = "{server.api_base}"')
        project.env["OPENAI_API_KEY"] = "not-a-real-key"
        project.commit("baseline")
        right, wrong = project.json("run")["tasks"]
    assert (right["reward"], right["output"], wrong["reward"]) == (1, "Who is this?\nDone.\n", 0)
    assert "is 'cancelled', and should be 'shipped'" in wrong["feedback"]
    assert {r.body["model"] for r in server.requests if "tools" not in r.body} == {"gpt-4.1-mini"}
