"""What the confining sandboxes keep from a harness."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest

from rsistore.errors import BadInput, Stopped
from rsistore.records.settings import HarnessSettings
from rsistore.sandboxes import bubblewrap
from rsistore.sandboxes.base import GatewayAccess, SandboxContext
from rsistore.sandboxes.registry import open_sandbox
from support.containers import CONFINING, SYSTEM_PATH, Box, echo_server, post, write_files

each_kind = pytest.mark.parametrize("kind", CONFINING)

BULK = """
import os, urllib.request
from concurrent.futures import ThreadPoolExecutor
def echoes(size):
    body = os.urandom(size)
    return urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"], body).read() == body
print(sum(ThreadPoolExecutor(4).map(echoes, [3_000_000] * 4 + [10] * 300)))
"""


@each_kind
def test_the_holdout_and_the_key_are_out_of_reach_even_below_a_mount(kind, tmp_path):
    secrets = ["experiment/tasks.jsonl", "data/holdout.jsonl", "data/home/key", "elsewhere/key"]
    write_files(
        tmp_path, {**dict.fromkeys(secrets, "PLANTED"), "data/table": "public", "experiment/lib/x": "!"}
    )
    (tmp_path / "alias").symlink_to("data")
    hidden = [tmp_path / name for name in ("experiment", "data/holdout.jsonl", "data/home")]
    with Box(kind, tmp_path, hidden=hidden, mounts=("data", "alias", "experiment/lib")) as box:
        ended = box(
            f"""cd {tmp_path}; cat {" ".join(secrets)} alias/holdout.jsonl alias/home/key
            grep -r PLANTED . /proc/{os.getpid()}/root{tmp_path}
            echo changed >data/table; cat data/table experiment/lib/x"""
        )
    assert ended.stdout == b"public!"


@each_kind
def test_only_the_gateway_is_reachable(kind, tmp_path):
    with echo_server() as gateway, echo_server() as other:
        access = GatewayAccess("127.0.0.1", gateway, "token", "model")
        reach_other = post(f"http://127.0.0.1:{other}")
        with Box(kind, tmp_path) as box:
            (box.folder / "bulk.py").write_text(BULK)
            ended = box(f"python3 bulk.py; {reach_other}; tail -n +2 /proc/net/route", access=access)
            assert ended.stdout == b"304\n"
            assert b"Connection refused" in ended.stderr
            assert box(reach_other, needs_network=True).stdout == b"reached\n"
        with Box(kind, tmp_path, network="host") as box:
            assert box(f"{reach_other}; {post('$OPENAI_BASE_URL')}", access=access).stdout == b"reached\n" * 2


@each_kind
def test_running_out_of_memory_ends_only_that_trial(kind, tmp_path):
    hold = "python3 -c \"import time; held = b'x' * {} * 2**20; time.sleep({})\""
    with Box(kind, tmp_path, memory_mb=100) as box, ThreadPoolExecutor() as threads:
        modest = threads.submit(box, f"{hold.format(40, 0.3)} && until [ -e over ]; do sleep 0.05; done")
        greedy = box(hold.format(300, 30))
        (box.folder / "over").touch()
    assert (greedy.ending, greedy.code, greedy.fault) == ("crashed", 137, None)
    assert b"memory limit of 100 MB" in greedy.stderr
    assert modest.result().ending == "exited"


def test_bwrap_shows_a_little_of_etc_and_no_trial_can_change_it(tmp_path):
    link = next(path for path in Path("/etc/alternatives").iterdir() if path.is_symlink() and path.exists())
    with Box("bwrap", tmp_path, mounts=("/etc/profile", str(link))) as box:
        box("echo changed >/etc/passwd; touch /etc/new")
        ended = box("cat /etc/passwd /etc/profile; ls /etc/new /etc/shadow")
    assert ended.stdout == Path("/etc/passwd").read_bytes() + Path("/etc/profile").read_bytes()


def test_bwrap_replaces_a_lost_port_opener(tmp_path):
    with echo_server() as gateway, Box("bwrap", tmp_path) as box:
        for _ in range(2):
            ended = box(
                post("$OPENAI_BASE_URL"), access=GatewayAccess("127.0.0.1", gateway, "token", "model")
            )
            assert ended.stdout == b"reached\n"
            _, port_opener = box.sandbox._relays._port_opener
            port_opener.kill()
            port_opener.wait()


def test_a_gateway_port_that_bwrap_cannot_open_is_its_own_fault_and_runs_nothing(tmp_path):
    with Box("bwrap", tmp_path) as box:
        ended = box("touch ran", access=GatewayAccess("::1", 80, "token", "model"))
    assert ended.ending == "not_run" and "gateway could not be brought" in ended.fault
    assert not (box.folder / "ran").exists()


def test_a_connection_that_bwrap_cannot_pass_on_is_its_own_fault(tmp_path):
    with socket.socket() as deaf, Box("bwrap", tmp_path) as box:
        deaf.bind(("127.0.0.1", 0))
        ended = box(post("$OPENAI_BASE_URL"), access=GatewayAccess(*deaf.getsockname(), "token", "model"))
    assert ended.ending == "not_run" and "refused" in ended.fault


@pytest.mark.slow
def test_bwrap_adds_up_memory_over_processes_but_counts_shared_pages_once(tmp_path):
    fork = "import os, time; {}; os.fork(); os.fork(); {}; time.sleep({})"
    hold = "held = b'x' * 50 * 2**20"
    with Box("bwrap", tmp_path, memory_mb=100) as box:
        assert box(f'python3 -c "{fork.format(hold, 0, 0.5)}"').ending == "exited"
        assert box(f'python3 -c "{fork.format(0, hold, 30)}"').code == 137


@pytest.mark.slow
def test_bwrap_runs_the_users_virtual_environment_inside_a_hidden_experiment(tmp_path):
    experiment = write_files(tmp_path / "prefix/lib/experiment", {"tasks.jsonl": "PLANTED"})
    write_files(tmp_path / "prefix", {"bin/tool": "", "credentials.toml": "PLANTED"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", experiment / ".venv"], check=True)
    next(experiment.glob(".venv/lib/*/site-packages")).joinpath("mine.py").write_text("print('imported')")
    path = f"{experiment}/.venv/bin:{tmp_path}/prefix/bin:{SYSTEM_PATH}"
    with Box("bwrap", tmp_path, environ={"PATH": path}, hidden=[experiment]) as box:
        ended = box(f"python -c 'import mine, ssl'; grep -r PLANTED {tmp_path}")
    assert ended.stdout == b"imported\n"
    assert b"Traceback" not in ended.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mounts": ("absent",)}, "absent does not exist"),
        ({"mounts": (".",)}, "must not see"),
        ({"cpus": Decimal(1)}, "cannot limit CPUs"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused(tmp_path, settings, message):
    (tmp_path / "bwrap").symlink_to(shutil.which("false"))
    settings = HarnessSettings("true", sandbox="bwrap", **settings)
    with pytest.raises(BadInput, match=message):
        open_sandbox(
            SandboxContext(settings, {"PATH": str(tmp_path)}, "test", hidden=[tmp_path], root=tmp_path)
        )


def test_a_missing_or_refusing_bwrap_stops_with_a_hint(tmp_path):
    def opening():
        open_sandbox(
            SandboxContext(HarnessSettings("true", sandbox="bwrap"), {"PATH": str(tmp_path)}, "test")
        )

    with pytest.raises(Stopped, match="install bubblewrap"):
        opening()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no permission' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(Stopped, match=r"(?s)no permission.*user namespaces"):
        opening()


@pytest.mark.parametrize(("restricts", "remedy"), [("1\n", "AppArmor"), ("0\n", "allow unprivileged")])
def test_a_bubblewrap_that_is_denied_its_namespaces_gets_the_hint_that_fits(
    tmp_path, monkeypatch, restricts, remedy
):
    denied = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    write_files(tmp_path, {"programs/bwrap": denied, "setting": restricts})
    (tmp_path / "programs" / "bwrap").chmod(0o755)
    monkeypatch.setattr(bubblewrap, "_APPARMOR_RESTRICTS", tmp_path / "setting")
    context = SandboxContext(HarnessSettings("true"), {"PATH": str(tmp_path / "programs")}, "test")
    with pytest.raises(Stopped, match=f"Permission denied\nhint: {remedy}"):
        bubblewrap.BubblewrapSandbox(context)
