"""A Harbor task in our own containers: the agent's turn, then the tests."""

import contextlib
import posixpath
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from pathspec import GitIgnoreSpec

from rsistore.config.harbor import Environment, Healthcheck, NetworkMode, filled_in, read_config
from rsistore.records.settings import HarnessSettings
from rsistore.records.trials import Fault
from rsistore.sandboxes import pins
from rsistore.sandboxes.base import Exit, around_proxies
from rsistore.sandboxes.docker import archives, engine
from rsistore.sandboxes.docker.containers import Container, ContainerSpec, ScriptFailed
from rsistore.sandboxes.docker.sandbox import DockerSandbox
from rsistore.tasks.harbor_logs import TEST_LOG
from rsistore.trials.harbor.grading import feedback, read_rewards, take_rewards
from rsistore.trials.running import RunningTrial

HARNESS = "/rsis/harness"
_LOGS = ("/logs/agent", "/logs/artifacts", "/logs/verifier")
_IGNORE_FILE = ".harborignore"
_RUN_TESTS = f"/tests/test.sh >/logs/verifier/{TEST_LOG} 2>&1"
_DEFAULT_PROCESSES = HarnessSettings("").processes
_WATCH_SECONDS = 0.3
_ASIDE = "/logs/.verifier"  # where the tests' files lie while their folder is watched
_OWN_LOGS = 'mkdir -m 755 /logs/verifier && chown -- "$1" /logs/verifier'


def run_natively(trial: RunningTrial, folder: Path, readable: tuple[Path, ...]) -> None:
    result = trial.result
    try:
        _NativeTrial(trial, folder, readable).run()
    except archives.TooLarge:
        result.ending = "output_limit"
    except engine.FAILURES as error:
        result.faults.append(Fault("sandbox", f"Docker failed: {engine.explain(error)}"))
    if trial.stop.is_set() and result.reward is None:
        result.ending, result.faults = "interrupted", []


class _NativeTrial:
    def __init__(self, trial: RunningTrial, folder: Path, readable: tuple[Path, ...]) -> None:
        assert isinstance(trial.sandbox, DockerSandbox) and trial.result.files
        self.trial, self.folder, self.readable = trial, folder, readable
        self.config, self.result, self.evidence = read_config(folder), trial.result, trial.result.files
        self.sandbox, self.settings = trial.sandbox, trial.context.plan.harness
        self.passed, self.files = trial.context.passed, trial.spec.task.files or ""
        self.image = self.sandbox.images[pins.agent_key(self.files)]

    def run(self) -> None:
        environment = self.config.environment
        network = self._network(self.config.agent.network_mode or environment.network_mode)
        self.result.isolation = replace(self.result.isolation, image=self.image, network=network)
        with archives.TarUpload() as handed_over:
            with self._started(self.image, environment, for_agent=True) as container:
                spared, had_tests = container.survey("/tests")
                container.move_to(network)
                self._run_agent(container)
                planted = "/logs/verifier" if had_tests else "/logs/verifier /tests"
                if self._verified_beside_services(container, spared, planted):
                    return
                if not self._clear_away_agent(container, spared, planted):
                    archives.download(container, "/logs/agent", self.evidence / "agent")
                    return
                if not self.config.verifier.is_separate:
                    self._grade(container, self._run_tests(container, environment, has_tests=False))
                    return
                archives.download(container, "/logs", self.evidence)
                places = [
                    place for place in self._artifacts(container) if handed_over.add_from(container, place)
                ]
            self._verify_separately(handed_over, places)

    @contextlib.contextmanager
    def _started(self, image: str, environment: Environment, *, for_agent: bool) -> Iterator[Container]:
        spec = ContainerSpec(
            image,
            network=self._network(environment.network_mode),
            memory_mb=environment.memory_mb or self.settings.memory_mb,
            # Harbor sets no limit, and tasks that compile or serve rely on that.
            processes=None if self.settings.processes == _DEFAULT_PROCESSES else self.settings.processes,
            cpus=self.sandbox.available_cpus(environment.cpus or self.settings.cpus),
            mounts=list(self.sandbox.read_only(self.readable)) if for_agent else [],
            env=filled_in(environment.env, self.passed),
            folder=environment.workdir,
            keeps_entrypoint=True,
        )
        with self.sandbox.container(spec) as container, archives.TarUpload() as upload:
            for place in _LOGS:
                upload.add_empty_folder(place)
            if for_agent:
                upload.add_empty_folder(HARNESS)
                upload.add_contents(self.trial.harness, HARNESS, writable=True)
            if self.config.uploads_environment(self.folder) and (
                for_agent or not self.config.verifier_image(self.folder)
            ):
                upload.add_contents(self.folder / "environment", container.working_folder())
            upload.deliver(container)
            if environment.healthcheck:
                self._await_health(container, environment.healthcheck)
            yield container

    def _await_health(self, container: Container, check: Healthcheck) -> None:
        patient_until, failures = time.monotonic() + check.start_period_sec, 0
        while not self.trial.stop.is_set():
            starting = time.monotonic() < patient_until
            ended = container.run(
                ["bash", "-c", check.command], timeout=check.timeout_sec, stop=self.trial.stop
            )
            if ended.ending == "exited":
                return
            failures += not starting
            if not starting and failures >= check.retries:
                raise engine.SandboxFault(f"the task's health check failed {failures} times")
            self.trial.stop.wait(check.start_interval_sec if starting else check.interval_sec)

    def _run_agent(self, container: Container) -> None:
        trial, agent = self.trial, self.config.agent
        variables = trial.variables | {"RSIS_HARNESS": HARNESS, "RSIS_OUTPUT": "/logs/agent"}
        with trial.gateway() as access, contextlib.ExitStack() as stack:
            if access:
                stack.enter_context(self.sandbox.sidecars.bring_in(container.id, "gateway", access.address))
                variables |= access.variables(variables)
                variables |= around_proxies(access.host, container.variables() | variables)
            ended = container.run(
                ["sh", "-c", self.settings.run],
                timeout=agent.timeout_sec or float(self.settings.timeout),
                stop=trial.stop,
                stdin=trial.task.input.encode(),
                env=variables,
                user=agent.user,
            )
            trial.note_exit(ended)
            # Now, and not when the gateway has settled: an agent that is out of time must not work on.
            if ended.ending == "timeout":
                with contextlib.suppress(ScriptFailed):
                    container.freeze_processes()

    def _verified_beside_services(self, container: Container, spared: str, planted: str) -> bool:
        """Grades with what the agent left running, as Harbor does, unless that writes among the rewards."""
        verifier = self.config.verifier
        if self.result.faults or self.result.ending not in ("exited", "crashed") or verifier.is_separate:
            return False
        try:
            if set(container.survey("/")[0].split()) <= set(spared.split()):
                return False
            user = str(container.default_user() if verifier.user is None else verifier.user)
            container.script(f"rm -rf {planted} && {_OWN_LOGS}", user)
            ended = self._run_tests(container, self.config.environment, has_tests=False)
            container.script(f"rm -rf {_ASIDE} && mv /logs/verifier {_ASIDE} && {_OWN_LOGS}", user)
            self.trial.stop.wait(_WATCH_SECONDS)
            container.script(f"rmdir /logs/verifier && mv {_ASIDE} /logs/verifier")
        except ScriptFailed:
            return False
        self._grade(container, ended)
        return True

    def _clear_away_agent(self, container: Container, spared: str, planted: str) -> bool:
        """Says whether the trial is to be graded."""
        if self.result.faults or self.result.ending in ("interrupted", "output_limit"):
            return False
        try:
            container.end_processes(
                spared, then=f"rm -rf {planted} {_ASIDE} && mkdir -p -m 777 /logs/verifier"
            )
        except ScriptFailed as error:
            # The same shell worked before the agent's turn, so this is no outage.
            self.result.ending, self.result.feedback = "crashed", f"the agent broke its container: {error}"
            return False
        return True

    def _artifacts(self, container: Container) -> list[str]:
        sources = [artifact.source for artifact in self.config.declared_artifacts]
        folder = container.working_folder()
        return ["/logs/artifacts", *(posixpath.normpath(posixpath.join(folder, each)) for each in sources)]

    def _verify_separately(self, handed_over: archives.TarUpload, places: list[str]) -> None:
        own_image = self.sandbox.images.get(pins.verifier_key(self.files))
        environment = self.config.verifier_environment
        with self._started(own_image or self.image, environment, for_agent=False) as container:
            # What the agent deleted from a folder has to be gone here too.
            container.script(
                'for each; do [ ! -d "$each" ] || find "$each" -mindepth 1 -delete; done', *places
            )
            handed_over.deliver(container)
            self._grade(container, self._run_tests(container, environment, has_tests=bool(own_image)))

    def _run_tests(self, container: Container, environment: Environment, *, has_tests: bool) -> Exit:
        trial, verifier = self.trial, self.config.verifier
        if has_tests:
            container.script("rm -rf /logs/verifier/reward.*; chmod +x /tests/test.sh")
        else:
            tests = self.folder / "tests"
            (tests / "test.sh").chmod(0o755)
            with archives.TarUpload() as upload:
                upload.add_contents(tests, "/tests", omit=lambda path: _ignored(tests, path))
                upload.deliver(container)
        container.move_to(self._network(verifier.network_mode or environment.network_mode))
        return container.run(
            ["bash", "-c", _RUN_TESTS],
            timeout=verifier.timeout_sec,
            stop=trial.stop,
            env=filled_in(verifier.env, self.passed),
            user=verifier.user,
        )

    def _grade(self, container: Container, ended: Exit) -> None:
        trial, verifier, logs = self.trial, self.config.verifier, self.evidence / "verifier"
        archives.download(
            container, *(("/logs/verifier", logs) if verifier.is_separate else ("/logs", self.evidence))
        )
        self.result.feedback = feedback(logs) or ended.stderr.decode(errors="replace")
        if ended.ending in ("exited", "crashed"):  # the script's exit code means nothing
            take_rewards(trial, read_rewards(logs), logs)
        else:
            trial.verifier_failed(f"hit its {ended.ending}")

    def _network(self, mode: NetworkMode | None) -> str:
        return "bridge" if mode == "public" and self.settings.network != "none" else "none"


def _ignored(tests: Path, path: Path) -> bool:
    """Whether a .harborignore file hides it. As in Git, the nearest file that has an opinion decides."""
    for folder in path.parents:
        if folder.is_relative_to(tests) and (file := folder / _IGNORE_FILE).is_file():
            patterns = GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines())
            opinion = patterns.check_file(path.relative_to(folder).as_posix() + "/" * path.is_dir()).include
            if opinion is not None:
                return opinion
    return path.name == _IGNORE_FILE
