"""Images, limits, leftovers and outages of the Docker sandbox."""

import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest
from docker import APIClient

from rsistore.errors import BadInput, Stopped
from rsistore.records.settings import HarnessSettings
from rsistore.sandboxes.base import GatewayAccess, SandboxContext
from rsistore.sandboxes.docker import engine
from rsistore.sandboxes.docker.sidecars import Sidecars
from rsistore.sandboxes.registry import open_sandbox, pin_images
from support.containers import (
    BASE_IMAGE,
    Box,
    Sleeper,
    containers_of,
    docker,
    docker_proxy,
    echo_server,
    eventually,
    post,
    require,
    write_files,
)


def settings(**more):
    return HarnessSettings("true", sandbox="docker", **more)


def test_a_missing_engine_stops_with_a_hint(tmp_path):
    environ, wanted = {"DOCKER_HOST": f"unix://{tmp_path}/absent"}, settings(image=BASE_IMAGE)
    message = r"(?s)Docker engine is not available: .{0,20}No such file or directory\nhint: start Docker"
    with pytest.raises(Stopped, match=message):
        pin_images(wanted, tmp_path, environ=environ)
    with pytest.raises(Stopped, match=message):
        open_sandbox(SandboxContext(wanted, environ, "test"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs an image"),
        ({"dockerfile": "absent"}, "there is no"),
        ({"dockerfile": "Dockerfile"}, "could copy the tasks"),
    ],
)
def test_an_unusable_image_setting_is_refused(tmp_path, given, message):
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    with pytest.raises(BadInput, match=message):
        pin_images(settings(**given), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("given", [{"image": "rsistore-absent"}, {"dockerfile": "image"}])
def test_a_base_image_that_was_never_made_is_not_pulled_and_the_hint_makes_it(tmp_path, given):
    require("docker")
    write_files(tmp_path, {"image/Dockerfile": "FROM rsistore-absent\n"})
    with pytest.raises(Stopped, match=r"docker tag python:\S+ rsistore-absent"):
        pin_images(settings(**given), tmp_path, on_image=pytest.fail)


@pytest.mark.slow
def test_an_image_is_built_once_for_its_content_and_runs_by_id(tmp_path):
    require("docker")
    recipe = {"Dockerfile": f"FROM {BASE_IMAGE}\nCOPY note /\n", ".dockerignore": "junk"}
    context = write_files(tmp_path / "image", {**recipe, "note": (first_note := str(uuid.uuid4()))})
    built, pins = [], []
    try:
        for change in ({}, {"junk": "ignored"}, {"note": str(uuid.uuid4())}):
            write_files(context, change)
            pins.append(pin_images(settings(dockerfile="image"), tmp_path, on_image=built.append)["harness"])
        assert len(built) == 2
        assert pins[0] == pins[1] != pins[2]
        with Box("docker", tmp_path, image=pins[0]) as box:
            assert box("cat /note").stdout == first_note.encode()
            assert box.sandbox.isolation.image == pins[0]
        eventually(lambda: not containers_of(box.owner))
    finally:
        docker("rmi", *set(pins), check=False)


@pytest.mark.slow
def test_each_command_gets_a_fresh_container_with_its_limits(tmp_path):
    with Box("docker", tmp_path, processes=30, cpus=Decimal("0.5")) as box:
        quota = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu*/cpu.cfs_quota_us"
        assert box(f"touch /tmp/mark; {quota}").stdout.split()[0] == b"50000"
        ended = box("ls /tmp/mark; exec >/dev/null; for n in $(seq 50); do sleep 9 2>&1 & done")
    assert ended.stdout == b""
    assert b"Cannot fork" in ended.stderr


@pytest.mark.slow
def test_leftovers_of_a_dead_run_are_removed_and_others_are_not(tmp_path):
    require("docker")
    with subprocess.Popen(["true"]) as dead:
        owner = f"test-{uuid.uuid4()}"
    made = [
        docker("create", f"--label=rsistore.owner={whose}", f"--label=rsistore.pid={pid}", BASE_IMAGE)
        for whose, pid in [(owner, dead.pid), (owner, os.getpid()), (f"{owner}-other", dead.pid)]
    ]
    try:
        with Box("docker", tmp_path, owner=owner):
            assert containers_of(owner) + containers_of(f"{owner}-other") == made[1:]
    finally:
        docker("rm", *made, check=False)


@pytest.mark.slow
def test_a_container_that_the_engine_stops_is_a_fault_and_not_a_crash(tmp_path):
    sleeper = Sleeper()
    with Box("docker", tmp_path) as box, ThreadPoolExecutor() as threads:
        running = threads.submit(box, f"echo 42; {sleeper}")
        eventually(sleeper.count)
        docker("kill", *containers_of(box.owner))
    assert running.result().ending == "not_run"
    assert running.result().fault.startswith("Docker failed")


@pytest.mark.slow
def test_the_gateway_also_arrives_through_a_python_image_as_on_other_systems(tmp_path):
    with Box("docker", tmp_path) as box, echo_server() as port, closing(engine.connect(os.environ)) as api:
        box.sandbox.sidecars = Sidecars(api, engine.labels(box.owner), python_image=BASE_IMAGE)
        ended = box(post("$OPENAI_BASE_URL"), access=GatewayAccess("127.0.0.1", port, "token", "model"))
    assert ended.stdout == b"reached\n"


@pytest.mark.slow
def test_the_proxy_of_dockers_client_configuration_is_kept_but_not_used_for_the_gateway(
    tmp_path, monkeypatch
):
    with docker_proxy(tmp_path / "client") as config, echo_server() as port:
        monkeypatch.setenv("DOCKER_CONFIG", config)
        with Box("docker", tmp_path) as box:
            access = GatewayAccess("127.0.0.1", port, "token", "model")
            ended = box(f"{post('$OPENAI_BASE_URL')}; echo ${{HTTP_PROXY%:*}} $NO_PROXY", access=access)
    assert ended.stdout == b"reached\nhttp://127.0.0.1 inner.invalid,127.0.0.1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "said", [{"OperatingSystem": "Docker Desktop"}, {"SecurityOptions": ["name=rootless"]}]
)
def test_an_engine_without_the_hosts_network_gives_a_bridge_and_the_gateway(tmp_path, monkeypatch, said):
    """The engine is the real one, and only describes itself as another."""
    info = APIClient.info
    monkeypatch.setattr(APIClient, "info", lambda api: info(api) | said)
    with Box("docker", tmp_path, network="host") as box, echo_server() as port:
        access = GatewayAccess("127.0.0.1", port, "token", "model")
        ended = box(
            f"{post('$OPENAI_BASE_URL')}; readlink /proc/self/ns/net; ls /sys/class/net", access=access
        )
    reached, network, *interfaces = ended.stdout.decode().split()
    assert reached == "reached" and "eth0" in interfaces and network != os.readlink("/proc/self/ns/net")
