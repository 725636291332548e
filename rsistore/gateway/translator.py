"""The process in which litellm runs, started when a call first needs it.

litellm takes seconds to import and is set up through globals, which a program that uses rsistore may have
set in its own way. So it has a process to itself, which `litellm_server.py` runs.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from rsistore.errors import BadInput, Stopped
from rsistore.gateway.apis.base import ModelRequest
from rsistore.gateway.relay import Outgoing
from rsistore.records.settings import ModelSettings

CALL = "x-rsis-call"  # the header that tells the process what to call

# Otherwise the import loads .env and fetches a price list, and a caller can make the host fetch a URL.
_SETTINGS = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_USE_CHAT_COMPLETIONS_URL_FOR_ANTHROPIC_MESSAGES": "true",
    "MAX_IMAGE_URL_DOWNLOAD_SIZE_MB": "0",
}


class Translator:
    """Thread-safe. The process ends when this one does, however that ends."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._secret = secrets.token_hex(16)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._port = 0
        self._started = False

    @property
    def ready(self) -> bool:
        return self._started and self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Returns once it answers, which takes seconds. Raises Stopped if it cannot."""
        with self._lock:
            if self.ready:
                return
            self.close()
            try:
                said = self._launch()
            except OSError as error:
                said = str(error)
            if said != "ready":
                raise Stopped("infra", f"litellm did not start: {said}", "reinstall rsistore, and try again")
            self._started = True

    def close(self) -> None:
        process, self._process, self._started = self._process, None, False
        if process:
            process.kill()
            with suppress(OSError, ValueError), process:
                pass

    def describe(self, model: ModelSettings) -> tuple[str, list[str]]:
        """The provider of a model, and the variables that may hold the key that it needs."""
        self.start()
        call = json.dumps({"secret": self._secret, "model": model.name, "api_base": model.api_base})
        try:
            with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
                connection.request("GET", "/provider", headers={CALL: call})
                kind, needed = json.load(connection.getresponse())
        except (OSError, HTTPException) as error:
            raise Stopped("infra", f"litellm did not answer: {error}", "run the command again") from None
        if not kind:
            hint = 'put the provider first, as in "openai/gpt-5-mini"; for a local server, "openai/NAME"'
            raise BadInput("model", f"litellm knows no provider for the model {model.name!r}", hint)
        return kind, needed

    def outgoing(
        self,
        request: ModelRequest,
        body: bytes,
        name: str,
        address: str | None,
        key: str | None,
        *,
        bridged: bool = False,
    ) -> Outgoing:
        """A `bridged` call comes back through the gateway, which meters it there."""
        call = {"secret": self._secret, "model": name, "api_base": address, "api_key": key}
        headers = [(CALL, json.dumps(call | {"bridged": bridged, "stream": request.stream}))]
        headers += [header for header in request.headers if header[0].lower() == "anthropic-beta"]
        return Outgoing(f"http://127.0.0.1:{self._port}/{request.api}", headers, body)

    def _launch(self) -> str:
        variables = {**os.environ, **self._variables, **_SETTINGS}
        exempt = variables.get("no_proxy") or variables.get("NO_PROXY")
        variables["no_proxy"] = variables["NO_PROXY"] = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self._port = listener.getsockname()[1]
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rsistore.gateway.litellm_server", str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[listener.fileno()],
                env=variables,
                start_new_session=True,  # Ctrl-C is for the command, which then ends its calls
            )
        assert process.stdin and process.stdout
        process.stdin.write(f"{self._secret}\n".encode())
        process.stdin.flush()
        said = "it printed nothing"
        for line in process.stdout:
            if (said := line.decode(errors="replace").strip()) == "ready":
                break
        return said
