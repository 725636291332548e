"""What all sandboxes promise."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rsistore import limits
from rsistore.sandboxes.base import GatewayAccess
from support.containers import EVERY_KIND, Box, Sleeper, closed_port, echo_server, eventually, post, require

pytestmark = pytest.mark.parametrize("kind", EVERY_KIND)


@pytest.fixture
def box(kind, tmp_path):
    with Box(kind, tmp_path, environ={"HOST_SECRET": "hunter2"}) as box:
        yield box


def test_streams_files_and_variables_arrive_and_the_hosts_variables_do_not(box, tmp_path):
    output, shared = tmp_path / "out put", tmp_path / "shared"
    output.mkdir()
    shared.mkdir()
    (shared / "note").write_text("shared\n")
    run = f"""cat; echo "[$GIVEN][$HOST_SECRET]"; cat {shared}/note; echo log >&2; touch "$TMPDIR/t"
        echo a >"$RSIS_OUTPUT/kept"; echo b >made; test "$RSIS_HARNESS" = "$PWD" && exit 3"""
    ended = box(run, stdin=b"\n\xff\0in\n", env={"GIVEN": "it's $é"}, output=output, readable=(shared,))
    assert ended[:4] == ("crashed", 3, b"\n\xff\0in\n" + "[it's $é][]\nshared\n".encode(), b"log\n")
    assert (output / "kept").read_text() == "a\n"
    assert (box.folder / "made").stat().st_uid == os.getuid()


def test_unread_input_and_a_flood_of_errors_do_not_hang(box):
    ended = box("head -c 3000000 /dev/zero >&2; echo last >&2; echo done", stdin=bytes(3 * limits.MIB))
    assert (ended.ending, ended.stdout) == ("exited", b"done\n")
    assert len(ended.stderr) == limits.KEPT_LOG_BYTES
    assert ended.stderr.endswith(b"last\n")


def test_output_is_allowed_up_to_its_limit(box):
    assert box(f"head -c {limits.OUTPUT_BYTES} /dev/zero").ending == "exited"
    ended = box("yes")
    assert (ended.ending, len(ended.stdout)) == ("output_limit", limits.OUTPUT_BYTES)


@pytest.mark.parametrize("ending", ["exited", "timeout", "interrupted"])
def test_nothing_outlives_the_command(box, ending):
    sleeper, stop = Sleeper(), threading.Event()
    run = f"""echo so far; exec >/dev/null 2>&1
        setsid {sleeper} & (setsid sh -c 'trap "" TERM HUP; {sleeper}; :' &)
        until [ -e finish ]; do sleep 0.02; done"""
    with ThreadPoolExecutor() as threads:
        running = threads.submit(box, run, timeout=1.5 if ending == "timeout" else 60, stop=stop)
        eventually(lambda: sleeper.count() == 2 or running.done())
        if ending == "exited":
            (box.folder / "finish").touch()
        elif ending == "interrupted":
            stop.set()
    assert (running.result().ending, running.result().stdout) == (ending, b"so far\n")
    assert sleeper.count() == 0


def test_nothing_outlives_a_killed_rsis(kind, tmp_path):
    require(kind)
    sleeper = Sleeper()
    code = f"""
from pathlib import Path
from support.containers import Box
Box({kind!r}, Path({str(tmp_path)!r}))("setsid {sleeper} & {sleeper}")
"""
    environ = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[1], env=environ) as rsis:
        try:
            eventually(lambda: sleeper.count() == 2)
        finally:
            rsis.kill()
    eventually(lambda: sleeper.count() == 0)


def test_parallel_commands_keep_their_own_streams_and_reach_the_gateway(box):
    with echo_server() as port, ThreadPoolExecutor(3) as threads:
        access = GatewayAccess("127.0.0.1", port, "token", "model")
        run = f"cat; {post('$OPENAI_BASE_URL')}"
        outputs = list(threads.map(lambda n: box(run, stdin=b"%d " % n, access=access).stdout, range(3)))
    assert outputs == [b"0 reached\n", b"1 reached\n", b"2 reached\n"]


def test_a_proxy_does_not_stand_between_a_command_and_the_gateway(box):
    with echo_server() as port, closed_port() as proxy:
        env = {"http_proxy": f"http://127.0.0.1:{proxy}", "NO_PROXY": "inner.invalid"}
        access = GatewayAccess("127.0.0.1", port, "token", "model")
        ended = box(f"{post('$OPENAI_BASE_URL')}; echo $NO_PROXY", env=env, access=access)
    assert ended.stdout == b"reached\ninner.invalid,127.0.0.1\n"


def test_a_sandbox_that_cannot_start_is_a_fault_and_not_a_crash(box):
    box.folder.rmdir()
    ended = box("true")
    assert (ended.ending, ended.code) == ("not_run", None)
    assert "work" in ended.fault
