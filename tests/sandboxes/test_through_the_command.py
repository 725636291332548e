"""Row tasks in the confining sandboxes, through `rsis` itself."""

import pytest

from support.cli import counting_files
from support.containers import (
    ASK_MODEL,
    BASE_IMAGE,
    CONFINING,
    Sleeper,
    docker,
    echo_server,
    eventually,
    post,
    require,
)
from support.model_server import ModelServer

each_kind = pytest.mark.parametrize("kind", CONFINING)
SPLIT = 'split = { train = ["t0", "t1"], validation = ["t2"], holdout = ["t3"] }\n'


def lay_out(project, kind, script, *, harness="", more=""):
    """Four tasks, of which t0 and t1 are for training. The script finds its task's number in `$n`."""
    require(kind)
    image = f'image = "{BASE_IMAGE}"' if kind == "docker" else ""
    project.write(
        counting_files(tasks=4, harness=f'sandbox = "{kind}"\n{image}\n{harness}', more=SPLIT + more)
    )
    project.commit("baseline", {"answer.sh": f"read n word\n{script}\n"})


@each_kind
def test_a_harness_gets_its_model_and_nothing_else_of_the_host(project, kind):
    project.env["HOST_ONLY"] = "planted-value"
    project.write({"grader/grade.sh": "grep -q 'from the model' && echo 1 || echo 0"})
    with ModelServer("from the model") as server, echo_server() as other:
        private = ["tasks.jsonl", "rsis.toml", "grader/grade.sh", ".rsis/packs"]
        places = [project.home, *(project.root / name for name in private)]
        script = f"""ls -d {" ".join(map(str, places))} 2>/dev/null; printf %s "$HOST_ONLY"
            {post(f"http://127.0.0.1:{other}")} 2>/dev/null\n{ASK_MODEL}"""
        verifier = 'verifier = { path = "grader", run = "sh grade.sh" }'
        lay_out(project, kind, script, more=f"{verifier}\n[model]\n{server.toml()}")
        assert all(place.exists() for place in places)
        trials = project.json("run")["tasks"]
    assert [(trial["output"], trial["reward"]) for trial in trials] == [("from the model\n", 1)] * 2
    isolation = project.json("show", trials[0]["receipt"])["receipt"]["isolation"]
    assert (isolation["sandbox"], isolation["confined"], isolation["network"]) == (kind, True, "none")


@each_kind
def test_what_setup_made_is_there_and_running_out_of_memory_costs_one_trial(project, kind):
    hog = """python3 -c "import time; held = b'x' * 300 * 2**20; time.sleep(30)" """
    settings = 'memory_mb = 100\nsetup = "echo 1 >made"'
    lay_out(project, kind, f'[ "$n" = 1 ] || exec {hog}\ncat made', harness=settings)
    greedy, modest = project.json("run", "--jobs", 2)["tasks"]
    assert (greedy["outcome"], modest["reward"]) == ("unscored", 1)
    assert "memory limit of 100 MB" in greedy["stderr"]


@pytest.mark.slow
def test_a_killed_run_leaves_no_container_and_the_next_one_carries_on(project):
    sleeper = Sleeper()
    project.write({"shared/note": ""})
    script = f"[ -e {project.root}/shared/go ] || {sleeper}\necho $n"
    lay_out(project, "docker", script, harness='mounts = ["shared"]')
    with project.spawn("run", "--jobs", 1) as running:
        try:
            eventually(lambda: sleeper.count() or running.poll() is not None)
            its_own = ("ps", "--all", "--quiet", "--filter", f"label=rsistore.pid={running.pid}")
            assert docker(*its_own)
        finally:
            running.kill()
    project.write({"shared/go": ""})
    assert project.json("run")["suites"]["count"].items() >= {"mean": 1, "trials": 2}.items()
    eventually(lambda: not docker(*its_own))


@pytest.mark.slow
def test_a_stopped_engine_gives_a_hint_and_no_score_and_the_campaign_goes_on_later(project):
    lay_out(project, "docker", "echo $n")
    project.run("start")
    project.commit("another", {"note": ""})
    working = dict(project.env)
    project.env["DOCKER_HOST"] = f"unix://{project.root}/stopped.sock"
    for command in ("run", "judge"):
        assert "start Docker" in project.error(command, code=4)["hint"]
    assert project.json("status")["trials"] == 0
    assert project.json("verify")["ok"]
    project.env = working
    assert project.json("run")["suites"]["count"]["mean"] == 1
