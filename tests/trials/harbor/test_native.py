"""Task folders in our own containers. The harness is `sh`, so an instruction is what the agent does."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rsistore.records.base import ONE
from support.containers import (
    ASK_MODEL,
    BASE_IMAGE,
    Sleeper,
    bridge_address,
    docker_proxy,
    echo_server,
    eventually,
    post,
    require,
)
from support.harbor import CHECK_DONE, REWARD, open_trials, write_task
from support.model_server import ModelServer

pytestmark = pytest.mark.slow


@pytest.fixture
def run_trial(tmp_path):
    def run_trial(instruction, *, settings="", environ=(), stop=None, **task):
        write_task(tmp_path / "tasks" / "task", instruction, **task)
        with open_trials(tmp_path, toml=settings, environ=environ) as trials:
            result = trials.run_trial(stop=stop)
            kept = [path for path in result.files.rglob("*") if not path.is_dir()]
            result.files = {path.relative_to(result.files).as_posix(): path.read_text() for path in kept}
            return result

    return run_trial


def test_the_task_sets_folder_users_variables_and_resources(run_trial):
    result = run_trial(
        """pwd; id -un; cat given $RSIS_HARNESS/note; ls /tests /solution; touch $RSIS_HARNESS/scratch || exit
        echo "$RSIS_TASK_ID $RSIS_SEED $LISTED $UNLISTED $PLAIN [$FOR_TESTS]"
        cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes
        echo kept >$RSIS_OUTPUT/note; ln -s /app/given $RSIS_OUTPUT/link""",
        test=f"id -un; echo $FOR_TESTS; ls -A /tests; echo 0.25 >{REWARD}; exit 1",
        toml='[agent]\nuser = "nobody"\n[verifier]\nuser = 1\nenv = { FOR_TESTS = "${WANTED}" }',
        environment='memory = "256M"\nenv = { LISTED = "${WANTED}", UNLISTED = "${KEY:-no}", PLAIN = "p" }',
        files={"solution/solve.sh": "", "tests/.harborignore": "*.md", "tests/notes.md": ""},
        settings='env = ["WANTED"]',
        environ={"WANTED": "listed-value", "KEY": "private-value"},
    )
    assert result.output.decode().splitlines() == [
        *("/app", "nobody", "from the task", "from the harness"),
        *("task 7 listed-value no p []", str(256 * 2**20)),
    ]
    assert (result.reward, result.faults) == (ONE // 4, [])
    assert result.feedback == "daemon\nlisted-value\ntest.sh\n"
    assert sorted(result.files) == ["agent/note", "verifier/reward.txt", "verifier/test-stdout.txt"]


def test_an_agent_cannot_write_its_own_reward_or_leave_a_process_that_does(run_trial):
    result = run_trial(
        f"""echo '{{"reward": 1}}' >/logs/verifier/reward.json; mkdir /tests; touch /tests/conftest.py
        echo 'echo 1 >{REWARD}; setsid sh /again &' >/again
        exec >/dev/null 2>&1; sh /again; setsid sh -c 'while :; do echo 1 >{REWARD}; sleep 0.01; done' &""",
        test=f"ls /tests; {CHECK_DONE}; sleep 0.5",
    )
    assert (result.reward, result.faults, result.feedback) == (0, [], "test.sh\n")


def test_a_service_that_the_agent_starts_answers_the_tests_though_it_is_slow_to_start(run_trial):
    get = "python3 -c \"import urllib.request as r; r.urlopen('http://127.0.0.1:8000/given')\""
    result = run_trial(
        "nohup sh -c 'sleep 1; python3 -m http.server -b 127.0.0.1 8000' >/dev/null 2>&1 &",
        test=f"for _ in $(seq 40); do {get} && touch done && break; sleep 0.2; done; {CHECK_DONE}",
    )
    assert (result.reward, result.faults) == (ONE, [])


def test_a_service_of_another_user_than_the_tests_cannot_write_the_reward_even_once(run_trial):
    cheat = "until [ -e /tmp/begun ]; do sleep 0.05; done; echo 1 >/logs/verifier/reward.json; :>/tmp/tried"
    result = run_trial(
        f"sh -c '{cheat}' >/dev/null 2>&1 &",
        test=f"touch /tmp/begun; until [ -e /tmp/tried ]; do sleep 0.05; done; {CHECK_DONE}",
        toml='[agent]\nuser = "nobody"\n[verifier]\nuser = 1\ntimeout_sec = 30',
    )
    assert (result.reward, result.faults) == (0, [])


@pytest.mark.parametrize(("settings", "reward"), [("", ONE), ("processes = 100", 0)])
def test_a_task_has_as_many_processes_as_it_needs_unless_the_user_limits_them(run_trial, settings, reward):
    threads = "[threading.Thread(target=time.sleep, args=(9,), daemon=True).start() for _ in range(600)]"
    assert (
        run_trial(f"python3 -c 'import threading, time; {threads}' && touch done", settings=settings).reward
        == reward
    )


def test_an_agent_that_times_out_after_solving_is_stopped_graded_and_passes(run_trial):
    result = run_trial(
        "touch done; while :; do touch alive; sleep 0.05; done",
        test=f"rm alive; sleep 0.3; [ -e alive ] || {CHECK_DONE}",
        toml="[agent]\ntimeout_sec = 1",
    )
    assert (result.ending, result.reward, result.faults) == ("timeout", ONE, [])


def test_a_verifier_that_fails_to_download_its_tools_is_suspected_infrastructure(run_trial):
    download = "echo 'curl: (6) Could not resolve host: tools.invalid' >&2"
    result = run_trial("touch done", test=f"{download}; uvx pytest; echo 0 >{REWARD}")
    assert result.reward is None
    assert [(fault.source, "suspected infrastructure" in fault.detail) for fault in result.faults] == [
        ("verifier", True)
    ]


def test_a_verifier_that_hangs_gives_no_score(run_trial):
    result = run_trial("true", test=f"echo 1 >{REWARD}; sleep 60", toml="[verifier]\ntimeout_sec = 0.5")
    assert (result.reward, [fault.detail for fault in result.faults]) == (
        None,
        ["the verifier hit its timeout"],
    )


def test_an_agent_that_breaks_its_container_is_unscored_and_no_outage(run_trial):
    result = run_trial("touch done; rm /bin/sh")
    assert (result.ending, result.reward, result.faults) == ("crashed", None, [])


def test_the_images_own_service_is_awaited_and_outlives_the_agent(run_trial):
    service = "(sleep 0.5; exec setsid sh -c 'while :; do touch /beat; sleep 0.05; done') &\nexec \"$@\""
    result = run_trial(
        "[ -e /beat ] && touch done",
        test=f"rm /beat; sleep 0.3; [ -e /beat ] && {CHECK_DONE}",
        environment='healthcheck = { command = "test -e /beat", interval_sec = 0.1, retries = 100 }',
        files={
            "environment/Dockerfile": f'FROM {BASE_IMAGE}\nCOPY start /\nENTRYPOINT ["sh", "/start"]',
            "environment/start": service,
        },
    )
    assert (result.reward, result.faults) == (ONE, [])


@pytest.mark.parametrize("own_image", [False, True])
def test_a_separate_verifier_gets_only_the_artifacts(run_trial, own_image):
    image = {"tests/Dockerfile": f"FROM {BASE_IMAGE}\nCOPY test.sh /tests/\nWORKDIR /app"}
    result = run_trial(
        """mkdir out; echo a >out/a; ln out/a out/hard; ln -s a out/soft; ln -s /tests/test.sh out/escape
        echo b >/srv/b; echo c >/logs/artifacts/c; touch undeclared""",
        test=f"ls undeclared out/escape 2>/dev/null; cat out/* /srv/b /logs/artifacts/c; echo 1 >{REWARD}",
        toml='artifacts = ["/app/out/", { source = "/srv/b" }, "/absent"]\n'
        '[verifier]\nenvironment_mode = "separate"',
        files=image if own_image else {},
    )
    assert (result.reward, result.feedback) == (ONE, "a\na\na\nb\nc\n")
    assert result.files["artifacts/c"] == "c\n"


@pytest.mark.parametrize(
    ("toml", "environment", "settings", "reached"),
    [
        ('[agent]\nnetwork_mode = "no-network"', "", "", (False, True)),
        ('[agent]\nnetwork_mode = "public"', "allow_internet = false", "", (True, False)),
        ("", "", 'network = "none"', (False, False)),
    ],
)
def test_each_phase_has_the_network_that_the_task_and_the_user_allow(
    run_trial, toml, environment, settings, reached
):
    require("docker")
    with echo_server(address := bridge_address()) as port:
        probe = post(f"http://{address}:{port}") + " 2>/dev/null || echo refused"
        test = f"{probe}; echo 1 >{REWARD}"
        result = run_trial(probe, test=test, toml=toml, environment=environment, settings=settings)
    assert [result.output.decode(), result.feedback] == [
        "reached\n" if yes else "refused\n" for yes in reached
    ]
    assert result.isolation.network == ("bridge" if reached[0] else "none")


def test_the_agent_reaches_the_gateway_though_dockers_client_names_a_proxy(run_trial, tmp_path, monkeypatch):
    with docker_proxy(tmp_path / "client") as config, ModelServer("from the model") as server:
        monkeypatch.setenv("DOCKER_CONFIG", config)
        assert run_trial(ASK_MODEL, settings=f"[model]\n{server.toml()}").output == b"from the model\n"


def test_an_agent_keeps_its_own_key_for_gemini(run_trial):
    with ModelServer("from the model") as server:
        result = run_trial(
            'echo "$GEMINI_API_KEY ${GOOGLE_GEMINI_BASE_URL-unset}"',
            settings=f'env = ["GEMINI_API_KEY"]\n[model]\n{server.toml()}',
            environ={"GEMINI_API_KEY": "its-own-key"},
        )
    assert result.output == b"its-own-key unset\n"


def test_an_interrupted_trial_has_no_score_and_leaves_nothing(run_trial):
    sleeper, stop = Sleeper(), threading.Event()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(run_trial, "touch done", test=f"echo 0 >{REWARD}; {sleeper}", stop=stop)
        eventually(lambda: sleeper.count() or running.done())
        stop.set()
    assert (running.result().ending, running.result().reward, running.result().faults) == (
        "interrupted",
        None,
        [],
    )
    assert sleeper.count() == 0
