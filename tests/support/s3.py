"""MinIO on loopback, and the variables that keep the storage library to it."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

MINIO = Path(__file__).parents[2] / ".cache" / "s3" / "bin" / "minio"
BUCKET = "team"

_USER, _PASSWORD = "tester", "only-on-loopback"


def variables(port):
    endpoint = f"http://127.0.0.1:{port}"
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": _USER,
        "AWS_SECRET_ACCESS_KEY": _PASSWORD,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": endpoint,
    }


@contextmanager
def minio(folder):
    """Yields the variables that reach it."""
    if not MINIO.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("MinIO is missing; run `make s3-install`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "data" / BUCKET).mkdir(parents=True)
    environ = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": _USER,
        "MINIO_ROOT_PASSWORD": _PASSWORD,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CI_CD": "1",  # or it sets aside much memory
    }
    command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=environ, stdout=log, stderr=log) as server,
    ):
        try:
            while not _is_ready(port):
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.1)
            yield variables(port)
        finally:
            server.kill()


def _is_ready(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}/minio/health/cluster", timeout=5):
            return True
    except OSError:
        return False
