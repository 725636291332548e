"""The native runner beside the real Harbor, and the runner that calls it."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rsistore.errors import Stopped
from rsistore.records.base import ONE
from support.containers import ASK_MODEL, BASE_IMAGE, Sleeper, docker, eventually, write_files
from support.harbor import CHECK_DONE, QUICK_END, REWARD, harbor_run, open_trials, write_task
from support.model_server import ModelServer

pytestmark = pytest.mark.slow


def quick_task(folder, instruction, files=(), **more):
    """Harbor's `oracle` agent runs solve.sh, so it does what our `sh` harness does."""
    parts = {"environment/Dockerfile": QUICK_END, "solution/solve.sh": f"#!/bin/sh\n{instruction}\n"}
    return write_task(folder, instruction, files=parts | dict(files), **more)


def test_harbor_and_the_native_runner_give_the_same_rewards(tmp_path):
    tasks = tmp_path / "tasks"
    partial = f"""echo 1 >{REWARD}; echo '{{"reward": 0.5, "style": 1}}' >/logs/verifier/reward.json"""
    quick_task(tasks / "pass", "touch done")
    quick_task(tasks / "fail", "exit 1")
    quick_task(tasks / "partial", "true", test=partial)
    # It passes only if it is cut off and then graded. Harbor's uploads count against the limit, so on a
    # busy machine an agent cannot be relied on to have done anything by then.
    cut_off = f"if [ -e late ]; then echo 0; else echo 1; fi >{REWARD}"
    quick_task(tasks / "timeout", "sleep 900; touch late", test=cut_off, toml="[agent]\ntimeout_sec = 2")
    quick_task(tasks / "no-reward", f"echo 1 >{REWARD}", test="true")
    broken = quick_task(
        tasks / "no-build", "touch done", {"environment/Dockerfile": f"{QUICK_END}RUN exit 3"}
    )

    theirs = harbor_run(tasks, tmp_path / "jobs", "--agent", "oracle", "--n-concurrent", "3")
    build_log = theirs["no-build"]["exception_info"]["exception_message"]
    docker("rm", *re.findall(r"Running in (\w+)", build_log), check=False)  # Compose leaves the failed step
    rewards = {name: result["verifier_result"] for name, result in theirs.items()}
    rewards = {name: given and given["rewards"]["reward"] for name, given in rewards.items()}
    assert rewards == {
        "pass": 1,
        "fail": 0,
        "partial": 0.5,
        "timeout": 1,
        "no-reward": None,
        "no-build": None,
    }
    assert theirs["timeout"]["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert theirs["no-reward"]["exception_info"]["exception_type"] == "RewardFileNotFoundError"
    assert "exit 3" in build_log

    with pytest.raises(Stopped, match=r"(?s)no-build.*could not be built.*exit 3"), open_trials(tmp_path):
        pass
    broken.rename(tmp_path / "set-aside")
    del rewards["no-build"]
    with open_trials(tmp_path) as trials, ThreadPoolExecutor(3) as threads:
        ours = dict(zip(rewards, threads.map(trials.run_trial, rewards), strict=True))
    assert {name: result.reward and result.reward / ONE for name, result in ours.items()} == rewards
    assert ours["timeout"].ending == "timeout"
    assert [fault.source for fault in ours["no-reward"].faults] == ["verifier"]


def test_a_harness_runs_a_compose_task_through_harbor_and_reaches_the_gateway(tmp_path):
    compose = f"""services:
      neighbour:
        image: {BASE_IMAGE}
        command: sleep infinity
        stop_signal: SIGKILL
    """
    instruction = f"cat $RSIS_HARNESS/note; getent hosts neighbour >/dev/null && touch done\n{ASK_MODEL}"
    quick_task(tmp_path / "tasks/task", instruction, {"environment/docker-compose.yaml": compose})
    with (
        ModelServer("from the model") as server,
        open_trials(tmp_path, sandbox="harbor", toml=f"[model]\n{server.toml()}") as trials,
    ):
        result = trials.run_trial()
        assert (result.ending, result.reward, result.faults) == ("exited", ONE, [])
        assert (result.files / "result.json").exists()
    assert result.output == b"from the harness\nfrom the model\n"
    assert (result.usage.calls, result.usage.output_tokens) == (1, server.output_tokens)


def test_harbors_own_agent_runs_a_task_of_several_steps(tmp_path):
    files = {
        "task.toml": '[[steps]]\nname = "one"\n[[steps]]\nname = "two"',
        "environment/Dockerfile": QUICK_END,
    }
    for step, solution in (("one", "true"), ("two", "touch done")):
        files[f"steps/{step}/instruction.md"] = step
        files[f"steps/{step}/solution/solve.sh"] = f"#!/bin/sh\n{solution}"
        files[f"steps/{step}/tests/test.sh"] = f"#!/bin/sh\n{CHECK_DONE}"
    write_files(tmp_path / "tasks/task", files)
    with open_trials(tmp_path, sandbox="harbor", run="harbor run -a oracle") as trials:
        result = trials.run_trial()
    assert (result.ending, result.reward, result.faults) == ("exited", ONE // 2, [])


def test_an_interrupted_harbor_takes_its_containers_down(tmp_path):
    sleeper, stop = Sleeper(), threading.Event()
    quick_task(tmp_path / "tasks/task", str(sleeper))
    with open_trials(tmp_path, sandbox="harbor") as trials, ThreadPoolExecutor() as threads:
        running = threads.submit(trials.run_trial, stop=stop)
        eventually(lambda: sleeper.count() or running.done(), seconds=180)
        stop.set()
    assert (running.result().ending, running.result().faults) == ("interrupted", [])
    assert sleeper.count() == 0
