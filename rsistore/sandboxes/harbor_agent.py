"""A Harbor agent that runs a harness's shell command in the task's container.

Harbor imports a copy of this file as `rsis_agent`, with its own Python, so it imports nothing of ours.
"""

import asyncio
import os
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent  # type: ignore[import-not-found]
from harbor.agents.installed.base import NonZeroAgentExitCodeError  # type: ignore[import-not-found]

_HARNESS = "/rsis/harness"
_LOGS = "/logs/agent"
# Compose gives each container the proxies of Docker's client configuration, which cannot reach the gateway.
_AROUND_PROXIES = """
exempt=${no_proxy:-$NO_PROXY}
[ "$exempt" = "*" ] || export no_proxy="${exempt:+$exempt,}127.0.0.1" NO_PROXY="${exempt:+$exempt,}127.0.0.1"
"""
_RUN = f'{_AROUND_PROXIES}sh -c "$RSIS_RUN" </rsis/instruction >{_LOGS}/stdout.txt 2>{_LOGS}/stderr.txt'


class Harness(BaseAgent):  # type: ignore[misc]
    def __init__(self, *arguments: Any, run: str, timeout: float | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._run, self._timeout = run, timeout

    @staticmethod
    def name() -> str:
        return "rsis-harness"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: Any) -> None:
        await environment.exec(f"mkdir -p {_HARNESS}", user="root")
        await environment.upload_dir(Path(os.environ["RSIS_HARNESS"]), _HARNESS)
        await environment.exec(f"chmod -R a+rwX {_HARNESS}", user="root")
        # rsis deletes this file once the gateway answers in the container.
        while os.path.exists(os.environ["RSIS_GATEWAY_PENDING"]):
            await asyncio.sleep(0.1)

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        file = Path(__file__).with_name("instruction")
        file.write_text(instruction, "utf-8")
        file.chmod(0o644)
        await environment.upload_file(file, "/rsis/instruction")
        variables = {name: os.environ[name] for name in os.environ["RSIS_PASSED"].split()}
        variables |= {"RSIS_HARNESS": _HARNESS, "RSIS_OUTPUT": _LOGS, "RSIS_RUN": self._run}
        ended = await asyncio.wait_for(environment.exec(_RUN, env=variables), self._timeout)
        if ended.return_code:
            raise NonZeroAgentExitCodeError(f"the harness exited with {ended.return_code}")
