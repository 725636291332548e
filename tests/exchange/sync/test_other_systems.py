"""An S3 server's 409, and a reader with no POSIX."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rsistore.errors import Stopped
from rsistore.ledger.places import Place
from support import s3


class Bucket(BaseHTTPRequestHandler):
    """Answers the first writes as S3 does while another write to the name is under way."""

    def do_PUT(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.conflicts -= 1
        code = 409 if self.server.conflicts >= 0 else 412 if self.server.held else 200
        self.server.held = data if code == 200 else self.server.held
        self.answer(code)

    def do_HEAD(self):
        self.answer(200 if self.server.held else 404)

    def answer(self, code):
        self.send_response(code)
        for header in (("ETag", '"1"'), ("Content-Length", "0"), ("Last-Modified", self.date_time_string())):
            self.send_header(*header)
        self.end_headers()


def test_a_conflict_is_tried_again_and_is_no_taken_name():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        place, server.held = Place("s3://team/a", s3.variables(server.server_port)), None
        server.conflicts = 99
        with pytest.raises(Stopped, match="another write"):
            place.create("step", b"first")
        server.conflicts = 2
        assert place.create("step", b"first") and not place.create("step", b"second")
        assert server.held == b"first"
        server.shutdown()


WITHOUT_POSIX = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
for name in ("pread", "pwrite", "fchmod", "fork", "killpg", "sched_getaffinity"):
    delattr(os, name)
del signal.SIGHUP, signal.SIGKILL
from rsis.main import main
main()
"""


def test_a_reader_needs_no_posix_and_other_commands_say_that_they_do(finished, stranger):
    def rsis(*arguments):
        command = [sys.executable, "-c", WITHOUT_POSIX, *arguments]
        ended = subprocess.run(command, cwd=stranger.root, env=stranger.env, capture_output=True, text=True)
        assert "Traceback" not in ended.stderr, ended.stderr
        return ended.returncode, ended.stderr

    finished.run("bundle", "-o", stranger.root / "study.bundle")
    stranger.write({"signers": finished.run("key").stdout})
    assert rsis("verify", "study.bundle", "--signers", "signers")[0] == 0
    assert rsis("log", "study.bundle")[0] == rsis("--help")[0] == 0
    assert rsis("report", "study.bundle", "-o", "summary.md")[0] == 0
    code, said = rsis("judge")
    assert code == 2 and "`rsis judge` needs a POSIX system" in said
