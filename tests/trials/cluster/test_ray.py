import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support.cli import COUNTING_HARNESS, Project, counting_files
from support.cluster import ray_cluster, ray_variables
from support.containers import eventually
from support.grading import GRADER, fail_gradings, with_grader
from support.metered import MeteredProject, counts
from support.model_server import ModelServer, Say

pytestmark = pytest.mark.slow

# Right three times in four where it knows the answer, by the trial's seed. It notes which worker ran it.
NOISY = """\
read n word; read knows <knows
cut -d' ' -f4 /proc/$PPID/stat >$RSIS_OUTPUT/worker
if [ "$n" -lt "$knows" ] && [ $((RSIS_SEED % 4)) != 0 ]; then echo "$n"; else echo no; fi
"""


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    log = tmp_path_factory.mktemp("ray") / "refused"
    log.touch()
    yield log
    assert log.read_text() == ""


@pytest.fixture(scope="module")
def cluster(refused):
    with ray_cluster(refused) as started:
        yield started


def on(cluster):
    return "--runner", "ray", "--ray-address", cluster.address


def campaign(project, *options):
    """A useful edit and a harmful one, through the holdout."""
    project.write(counting_files(tasks=40, knows=10) | {"harness/answer.sh": NOISY}).commit("baseline")
    project.run("start")
    results = []
    for knows in (40, 5):
        project.commit(f"know {knows}", {"knows": f"{knows}\n"})
        judged = project.json("judge", "--jobs", 4, *options)
        results.append({key: judged[key] for key in ("verdict", "reason", "trials", "figures")})
    project.run("freeze")
    results.append(project.json("holdout", "--once", "--jobs", 4, *options)["suites"])
    assert project.json("verify")["ok"]
    return results


def test_two_nodes_reach_the_verdicts_of_a_local_run(cluster, refused, project, tmp_path):
    project.env |= ray_variables(refused)

    on_ray = campaign(project, *on(cluster))

    assert on_ray == campaign(Project(tmp_path / "local", tmp_path / "local-home"))
    assert [judged["verdict"] for judged in on_ray[:2]] == ["keep", "discard"]


def test_both_nodes_work_and_large_files_travel_both_ways(cluster, refused, project):
    project.env |= ray_variables(refused)
    script = NOISY + '[ "$(wc -c <big)" = 20000000 ] || exit 1; head -c 3000000 big >$RSIS_OUTPUT/part\n'
    files = {"harness/answer.sh": script, "harness/big": b"0123456789" * 2_000_000}
    project.write(counting_files(tasks=20) | files).commit("baseline")

    ran = project.json("run", "--jobs", 4, *on(cluster))["tasks"]

    assert {row["ending"] for row in ran} == {"exited"}
    assert len({project.run("cat", f"{row['receipt']}:worker").stdout for row in ran}) == 2
    assert project.run("cat", f"{ran[0]['receipt']}:part").stdout == "0123456789" * 300_000


def test_a_verifier_that_fails_on_a_node_grades_the_stored_output_again(cluster, refused, job):
    job.env |= ray_variables(refused)
    answer, grader = (
        "echo kept >$RSIS_OUTPUT/note; cut -d' ' -f1",
        f"grep -qx kept $RSIS_OUTPUT/note\n{GRADER}",
    )
    fail_gradings(with_grader(job, tasks=20, answer=answer, grader=f"set -e; {grader}"), 1)

    ran = job.json("run", "--jobs", 4, *on(cluster))["tasks"]

    assert {row["reward"] for row in ran} == {1} and len(job.trials()) == len(ran)
    assert not job.log.with_suffix(".down0").exists()
    assert job.run("cat", f"{ran[0]['receipt']}:note").stdout == "kept\n"
    assert job.json("verify")["ok"]


def test_a_trial_that_times_out_while_the_driver_is_paused_runs_again(cluster, refused, job):
    job.env |= ray_variables(refused)
    answer = '[ "$(wc -l <"$TRIAL_LOG")" != 1 ] || sleep 600; echo 0'
    job.set_up(answer=answer, harness="timeout = 2", more='split = { train = ["t0"] }')
    with job.spawn("run", *on(cluster)) as process:
        eventually(job.trials, 300)
        process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        process.send_signal(signal.SIGCONT)
        assert process.wait(300) == 0
    assert [row["outcome"] for row in job.json("export", "trials")["rows"]] == ["interrupted", "scored"]


def test_a_killed_node_loses_only_its_trials_in_flight_and_the_budget_holds(cluster, refused, tmp_path):
    project = MeteredProject(tmp_path / "experiment", tmp_path / "home")
    project.spawn = lambda *arguments: Project.spawn(project, *arguments)
    project.env |= ray_variables(refused)
    cap, jobs = 0.5, 8
    with ModelServer(lambda request: Say(counts(request), delay=0.3), usd_per_million=(10, 4000)) as server:
        project.set_up(server, model={"max_tokens": 2}, train=400, hidden=2).budget(usd=cap)
        with project.spawn("run", "--jobs", jobs, "--json", *on(cluster)) as process:
            while len(server.requests) < 24:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            cluster.tell("remove")
            stopped = json.loads(process.communicate(timeout=300)[0])
        cluster.tell("add")

    assert (process.returncode, stopped["error"]["kind"]) == (4, "budget")
    spent = project.json("status")["spent"]
    assert 0.8 * cap < server.usd <= spent["usd"] <= cap
    asked = [request.last for request in server.requests]
    lost = [row for row in project.json("export", "trials")["rows"] if row["outcome"] == "infra"]
    assert len(asked) - len(set(asked)) <= len(lost) and 1 <= len(lost) <= jobs // 2
    assert project.json("verify")["ok"]


def test_a_worker_offers_every_role_with_its_own_key(cluster, refused, tmp_path):
    project = MeteredProject(tmp_path / "experiment", tmp_path / "home")
    project.spawn = lambda *arguments: Project.spawn(project, *arguments)
    project.env |= ray_variables(refused) | {"SMALL_KEY": "the-small-models-key"}
    with ModelServer() as large, ModelServer(name="openai/small") as small:
        role = "[models.fast]\n" + small.toml(api_key_env="SMALL_KEY")
        run, version = "ask a; RSIS_MODEL=$RSIS_MODEL_FAST ask b", 'agent_version = "echo 1.0"'
        project.set_up(large, train=1, run=run, harness=version, more=role).run("run", *on(cluster))

    assert [(one.last, one.key) for one in small.requests] == [("b", "the-small-models-key")]
    assert project.json("status")["spent"]["tokens"] == large.tokens + small.tokens


def test_without_an_address_ray_starts_on_loopback(refused, project):
    project.env |= ray_variables(refused)
    del project.env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], project.env["RAY_USAGE_STATS_ENABLED"]
    project.write(counting_files(tasks=20, knows=20)).commit("baseline")

    assert project.json("run", "--runner", "ray")["suites"]["count"]["mean"] == 1
    assert refused.read_text() == ""


def test_a_worker_that_hangs_is_given_up_and_its_trial_runs_again(cluster, refused, project, tmp_path):
    project.env |= ray_variables(refused)
    noted = tmp_path / "worker"
    hang = f"[ -e {noted} ] || kill -STOP $(cut -d' ' -f4 /proc/$PPID/stat | tee {noted})\n"
    project.write(counting_files(tasks=20, knows=20) | {"harness/answer.sh": hang + COUNTING_HARNESS})
    project.commit("baseline")
    impatient = "import rsistore.trials.cluster.pool as p, rsis.main as m; p._SILENT_SECONDS = 8; m.main()"
    command = [sys.executable, "-c", impatient, "run", "--jobs", "1", "--json", *on(cluster)]
    try:
        printed = subprocess.check_output(command, cwd=project.root, env=project.env, timeout=180)
    finally:
        with suppress(ProcessLookupError):
            os.kill(int(noted.read_text()), signal.SIGCONT)

    assert json.loads(printed)["suites"]["count"]["mean"] == 1
    assert [row["outcome"] for row in project.json("export", "trials")["rows"]].count("infra") == 1
