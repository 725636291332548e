"""The `bwrap` sandbox: Linux namespaces around the host's own programs, with no daemon."""

import contextlib
import os
import re
import shutil
import signal
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from threading import Event, Lock

from rsistore import limits
from rsistore.errors import BadInput, Stopped
from rsistore.records.trials import Isolation
from rsistore.sandboxes import mounts, overlays
from rsistore.sandboxes.base import (
    CONFINED_HOME,
    KILLED,
    Command,
    Exit,
    SandboxContext,
    home_variables,
    inherited,
)
from rsistore.sandboxes.relays import Relays
from rsistore.sandboxes.supervisor_pool import SupervisorPool, signal_group
from rsistore.store.scratch import scratch_folder

_APPARMOR_RESTRICTS = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# The overlay is mounted in a namespace around bwrap's own. Its `--overlay` is missing before version 0.11,
# and cannot say `volatile`, without which each trial would end by syncing the whole disk.
_MOUNT = '/bin/mount -t overlay -o "$1,userxattr,volatile" overlay "$2" && shift 2 && exec "$@"'
_OVER_BASE = ("/usr/bin/unshare", "--map-root-user", "--mount", "/bin/sh", "-c", _MOUNT, "sh")
_Mount = tuple[Path, list[str]]  # a place in the sandbox, and the options that fill it


class BubblewrapSandbox:
    confines = overlays = True

    def __init__(self, context: SandboxContext) -> None:
        settings, environ, hidden = context.harness, context.environ, context.hidden
        if settings.cpus:
            raise BadInput(
                "config", "the `bwrap` sandbox cannot limit CPUs", 'remove `cpus`, or use "docker"'
            )
        self._inherited = {"PATH": os.defpath, **inherited(environ), "TMPDIR": "/tmp"}
        self._inherited |= home_variables(CONFINED_HOME)
        if not (program := shutil.which("bwrap", path=self._inherited["PATH"])):
            hint = 'install bubblewrap (Linux only), or set `harness.sandbox = "docker"`'
            raise Stopped("sandbox", "`bwrap` is not on PATH", hint)
        self.isolation = Isolation("bwrap", confined=True, network=settings.network or "none")
        self._program = os.path.abspath(program)
        self._settings = settings
        self._hidden = hidden
        _, installation = mounts.own_python()
        home = Path(environ["HOME"]) if "HOME" in environ else None
        shown = [*mounts.system(), *installation, *mounts.programs(self._inherited["PATH"], home)]
        shown += mounts.requested(settings.mounts, context.root, hidden)
        self._lasting = contextlib.ExitStack()
        self._etc = self._lasting.enter_context(scratch_folder())
        shown += mounts.copy_settings(self._etc, hidden)
        self._shown = self._show_with_links(shown)
        self._supervisors = self._lasting.enter_context(contextlib.closing(SupervisorPool()))
        self._relays = self._lasting.enter_context(contextlib.closing(Relays()))
        self._check()

    def execute(self, command: Command, stop: Event) -> Exit:
        started, processes = time.monotonic(), self._settings.processes
        connected = command.needs_network or self.isolation.network == "host"
        with contextlib.ExitStack() as stack:
            scratch = stack.enter_context(scratch_folder())
            status = stack.enter_context(contextlib.closing(_Status()))
            descriptors: tuple[int, ...] = (status.writer, status.writer)
            steps = [
                # When the machine runs out of memory, the kernel is to end a trial and not rsis.
                "echo 1000 >/proc/self/oom_score_adj",
                f"{{ ulimit -u {processes} || ulimit -p {processes}; }} 2>/dev/null",  # bash, then dash
            ]
            argv = [self._program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
            argv += ["--share-net"] * connected + ["--info-fd", "3", *self._layout(command, scratch)]
            if command.base:
                options = stack.enter_context(overlays.mount_options(command.base, command.folder))
                argv = [*_OVER_BASE, options, str(command.folder.absolute()), *argv]
                argv += ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
            if command.service:
                argv.append("--new-session")  # so that a signal to its group spares bwrap
                command.service.terminate = status.terminate
            needs_relay = (command.reachable or command.service) and not connected
            relay = self._relays.open(command) if needs_relay else None
            if relay:
                descriptors += (stack.enter_context(relay.line).fileno(),) * 2
                argv += ["--json-status-fd", "6"]
                steps.append("read -r _ <&5 || exit")
            steps += ["echo started >&4", 'exec /bin/sh -c "$1" 4>&- 5>&- 6>&-']
            result = self._supervisors.run(
                [*argv, "/bin/sh", "-c", "\n".join(steps), "sh", command.run],
                folder=Path("/"),
                env={**self._inherited, **command.variables()},
                timeout=command.timeout,
                should_stop=lambda: stop.is_set() or status.exceeds(self._settings.memory_mb * limits.MIB),
                stdin=command.stdin,
                descriptors=descriptors,
            )
            if status.exceeded:
                return result._replace(ending="crashed", code=KILLED).out_of_memory(self._settings.memory_mb)
            faults = relay.faults if relay else []
            if result.ending == "crashed" and b"started" not in status.read():
                return Exit.failed(result.stderr.decode(errors="replace").strip() or "".join(faults), started)
            return Exit.failed(faults[0], started) if faults and not stop.is_set() else result

    def close(self) -> None:
        self._lasting.close()

    def _show_with_links(self, shown: Sequence[Path]) -> list[_Mount]:
        # bwrap will not mount over a link, and the copy has this one already.
        in_etc = (path for path in shown if path.is_relative_to(mounts.ETC))
        copied = {path for path in in_etc if (self._etc / path.relative_to(mounts.ETC)).is_symlink()}
        shown = [path for path in shown if path not in copied]
        # Each mount costs bwrap a pass over all the others, and /bin and its like are often only links.
        links = {
            path for path in mounts.system() if path.is_symlink() and path.resolve().is_relative_to("/usr")
        }
        bound = self._show([path for path in shown if links.isdisjoint([path, *path.parents])])
        return bound + [(link, ["--symlink", str(link.resolve()), str(link)]) for link in sorted(links)]

    def _show(self, paths: Sequence[Path]) -> list[_Mount]:
        # What is asked for below a hidden folder, such as a virtual environment, is mounted over its mask.
        outer = mounts.outermost(paths)
        covered = mounts.masks(outer, self._hidden)
        inner = mounts.outermost(path for path in paths if not set(path.parents).isdisjoint(covered))
        shown = [(path, ["--ro-bind", str(path), str(path)]) for path in outer + inner]
        return shown + [
            (path, ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)])
            for path in covered + mounts.masks(inner, self._hidden)
        ]

    def _layout(self, command: Command, scratch: Path) -> Iterator[str]:
        for name in ("tmp", "home/.cache", "shm"):
            (scratch / name).mkdir(parents=True)
        yield from ("--proc", "/proc", "--dev", "/dev")
        yield from ("--bind", str(scratch / "tmp"), "/tmp", "--bind", str(scratch / "shm"), "/dev/shm")
        yield from ("--bind", str(scratch / "home"), CONFINED_HOME)
        yield from ("--bind", str(self._etc), str(mounts.ETC))  # writable until its mount points are made
        places = self._shown + self._show([path.absolute() for path in command.readable])
        places.append((command.place, ["--bind", str(command.folder.absolute()), str(command.place)]))
        places += [(folder, ["--bind", str(folder), str(folder)]) for folder in command.writable.values()]
        for _, options in sorted(places, key=lambda place: len(place[0].parts)):
            yield from options
        # Whatever is written to a tmpfs would be memory that no process accounts for.
        masked = [str(path) for path, options in places if options[0] == "--tmpfs"]
        for place in (*masked, str(mounts.ETC), "/dev", "/"):
            yield from ("--remount-ro", place)
        yield from ("--chdir", str(command.place))

    def _check(self) -> None:
        with scratch_folder() as folder:
            result = self.execute(Command("true", folder, timeout=60), Event())
        if result.fault:
            self.close()
            remedy = "allow unprivileged user namespaces"
            if _APPARMOR_RESTRICTS.exists() and _APPARMOR_RESTRICTS.read_text().strip() == "1":
                remedy = (
                    f"AppArmor restricts user namespaces here: give {self._program} a profile that allows "
                    "them, such as `bwrap-userns-restrict` of the package apparmor-profiles"
                )
            hint = f'{remedy}, or set `harness.sandbox = "docker"`'
            raise Stopped("sandbox", f"bubblewrap does not work here: {result.fault}", hint)


class _Status:
    """A pipe on which bwrap names the sandbox's first process, through which its memory is watched."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._text, self._lock, self._closed = b"", Lock(), False
        self.exceeded = False

    def read(self) -> bytes:
        with self._lock, contextlib.suppress(BlockingIOError):
            self._text += b"" if self._closed else os.read(self._reader, 4096)
        return self._text

    def terminate(self) -> None:
        if first := self._first_process():
            signal_group(first, signal.SIGTERM)

    def exceeds(self, limit: int) -> bool:
        if first := self._first_process():
            proc = f"/proc/{first}/root/proc"
            # The quick sum counts shared pages once for each process, so a slower one confirms it.
            self.exceeded = (
                _total(proc, "status", rb"Rss(?:Anon|Shmem)|VmSwap") > limit
                and _total(proc, "smaps_rollup", rb"Pss_(?:Anon|Shmem)|SwapPss") > limit
            )
        return self.exceeded

    def close(self) -> None:
        with self._lock:  # another thread may `terminate`
            self._text, self._closed = b"", True
        os.close(self._reader)
        os.close(self.writer)

    def _first_process(self) -> int | None:
        found = b"started" in (text := self.read()) and re.search(rb'"child-pid": (\d+)', text)
        return int(found[1]) if found else None


def _total(proc: str, file: str, fields: bytes) -> int:
    kib = 0
    with contextlib.suppress(OSError):
        for pid in filter(str.isdigit, os.listdir(proc)):
            with contextlib.suppress(OSError):
                text = Path(proc, pid, file).read_bytes()
                kib += sum(map(int, re.findall(rb"^(?:%b):\s+(\d+)" % fields, text, re.MULTILINE)))
    return kib * limits.KIB
