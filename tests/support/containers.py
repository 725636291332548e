"""Sandboxes for tests. `make containers` installs what they need."""

import contextlib
import functools
import json
import os
import random
import shutil
import socket
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from rsistore.records.settings import HarnessSettings
from rsistore.sandboxes.base import Command, SandboxContext
from rsistore.sandboxes.registry import open_sandbox, pin_images

BASE_IMAGE = "rsistore-base"
CONFINING = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("bwrap", "docker")]
EVERY_KIND = ["process", *CONFINING]
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

ASK_MODEL = """python3 - <<'END'
import json, os, urllib.request
body = {"model": os.environ["RSIS_MODEL"], "messages": [{"role": "user", "content": "hello"}]}
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, json.dumps(body).encode(), headers)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
END"""


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing: run `make containers`")


def require(kind):
    if kind == "bwrap" and not shutil.which("bwrap"):
        missing("bubblewrap")
    if kind in ("docker", "harbor") and not _has_base_image():
        missing(f"Docker, or the image {BASE_IMAGE},")


@functools.cache
def _has_base_image():
    return bool(shutil.which("docker") and docker("images", "--quiet", BASE_IMAGE, check=False))


def docker(*arguments, check=True):
    return subprocess.run(["docker", *arguments], capture_output=True, text=True, check=check).stdout.strip()


def containers_of(owner):
    return docker("ps", "--all", "--quiet", "--no-trunc", "--filter", f"label=rsistore.owner={owner}").split()


class Box(contextlib.AbstractContextManager):
    """A sandbox with a working folder. Calling it runs a command."""

    def __init__(self, kind, root, *, environ=(), hidden=(), owner=None, **settings):
        require(kind)
        self.folder = root / "work"
        self.folder.mkdir(exist_ok=True)
        self.owner = owner or f"test-{uuid.uuid4()}"
        image = {"image": BASE_IMAGE} if kind == "docker" and "dockerfile" not in settings else {}
        settings = HarnessSettings("unused", sandbox=kind, **image | settings)
        environ = {**os.environ, "PATH": SYSTEM_PATH, **dict(environ)}
        images = pin_images(settings, root)
        self.sandbox = open_sandbox(SandboxContext(settings, environ, self.owner, images, hidden, root))

    def __call__(self, run, *, timeout=60, stop=None, **more):
        return self.sandbox.execute(Command(run, self.folder, timeout, **more), stop or threading.Event())

    def __exit__(self, *exception):
        self.sandbox.close()


class Sleeper:
    """A long `sleep` that can be told from all others, also from outside its container."""

    def __init__(self):
        self._seconds = f"300.{random.SystemRandom().randrange(10**12)}"

    def __str__(self):
        return f"sleep {self._seconds}"

    def count(self):
        lines = subprocess.run(["ps", "-A", "-o", "args="], capture_output=True, text=True).stdout
        return lines.splitlines().count(str(self))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@contextlib.contextmanager
def echo_server(host="127.0.0.1"):
    """Answers a POST with its own body. Gives its port."""

    class Echo(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((host, 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def closed_port():
    """A port of ours on loopback, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextlib.contextmanager
def docker_proxy(folder):
    """A client configuration that names a proxy which refuses all. Gives the folder, for DOCKER_CONFIG."""
    with closed_port() as port:
        proxies = {"default": {"httpProxy": f"http://127.0.0.1:{port}", "noProxy": "inner.invalid"}}
        yield str(write_files(folder, {"config.json": json.dumps({"proxies": proxies})}))


def bridge_address():
    """This machine's own address on Docker's default network."""
    return docker("network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Gateway}}") or (
        docker("run", "--rm", BASE_IMAGE, "python3", "-c", _DEFAULT_ROUTE)
    )


_DEFAULT_ROUTE = "print(*bytes.fromhex(open('/proc/net/route').readlines()[1].split()[2])[::-1], sep='.')"


def post(url):
    """A shell command that prints `reached` if an echo server answers at this URL."""
    code = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1], b'reached', 10).read().decode())"
    return f'python3 -c "{code}" "{url}"'


def write_files(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root
