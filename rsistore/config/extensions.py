"""The five extension points: what is built in, and how an installed package's entry point is loaded.

A package is looked for only when a name is not built in, so other commands start no slower for it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from rsistore.config.text import folded, nearest, quoted
from rsistore.errors import BadInput, RsisError
from rsistore.records.settings import Plugin

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


class Extension(NamedTuple):
    """A loaded verifier, reader, sandbox, proposer or importer. Calling it passes its settings too."""

    title: str  # for messages
    target: Any
    settings: Mapping[str, Any]
    is_built_in: bool

    def __call__(self, *arguments: object) -> Any:
        with self.failures_named():
            return self.target(*arguments, **self.settings)

    @contextmanager
    def failures_named(self) -> Iterator[None]:
        """A package's exception becomes an error that names the package. Our own stay bugs."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if self.is_built_in or isinstance(error, RsisError):
                raise
            message = f"{self.title} failed: {type(error).__name__}: {str(error)[:300]}"
            raise BadInput("plugin", message, "check its settings, and that package's docs") from error


class ExtensionPoint(NamedTuple):
    """Each of its targets takes `arguments` by position, and then its settings by name."""

    kind: str
    group: str
    arguments: tuple[str, ...]
    built_in: Mapping[str, str]

    def pin(self, name: str, settings: Mapping[str, Any]) -> Plugin | UnsetType:
        """What to store beside the name. A built-in one without settings needs nothing."""
        text = msgspec.json.Encoder(order="sorted", decimal_format="number").encode(settings).decode()
        if name in self.built_in:
            return Plugin(name, settings=text) if settings else UNSET
        package = self._entry_point(name, None).dist
        assert package
        return Plugin(name, package.name, package.version, text)

    def load(self, name: str, pinned: Plugin | UnsetType = UNSET) -> Extension:
        """Raises BadInput if it is missing, fails on import, or does not take the settings."""
        import pkgutil

        pinned, title = pinned or Plugin(name), f'the {self.kind} "{name}"'
        if name in self.built_in:
            extension = Extension(title, pkgutil.resolve_name(self.built_in[name]), {}, True)
        else:
            entry_point = self._entry_point(name, pinned)
            assert entry_point.dist
            extension = Extension(f"{title} of the package {entry_point.dist.name}", None, {}, False)
            with extension.failures_named():
                extension = extension._replace(target=entry_point.load())
        if extension.is_built_in and pinned.settings == "{}":
            return extension
        return extension._replace(settings=self._checked(extension, msgspec.json.decode(pinned.settings)))

    def check_installed(self, pinned: Plugin | UnsetType) -> None:
        if pinned and pinned.package:
            self._entry_point(pinned.name, pinned)

    def _entry_point(self, name: str, pinned: Plugin | None) -> "EntryPoint":
        installed = _installed(self.group)
        found = [entry_point for entry_point in installed if folded(entry_point.name) == name]
        packages = [(one.dist.name, one.dist.version) for one in found if one.dist]
        if pinned and pinned.package and (pinned.package, pinned.version) not in packages:
            has = f"{' '.join(packages[0])} is installed" if packages else "it is not installed"
            message = f'the {self.kind} "{name}" comes from {pinned.package} {pinned.version}, and {has}'
            then = "run `rsis amend`" if self.kind == "proposer" else "begin anew with `rsis start --new`"
            raise BadInput("plugin", message, f"install {pinned.package}=={pinned.version}, or {then}")
        if len(found) > 1:
            offering = " and ".join(sorted(package for package, _ in packages))
            raise BadInput("plugin", f'both {offering} offer the {self.kind} "{name}"', "uninstall one")
        if not found:
            known = [*self.built_in, *(entry_point.name for entry_point in installed)]
            message = f"{quoted(name)} is no built-in {self.kind}, and no installed package offers it"
            hint = f"use one of {', '.join(known)}, or install the package that has it"
            close = nearest(name, known)
            raise BadInput("config", message, f'did you mean "{close}"?' if close else hint)
        return found[0]

    def _checked(self, extension: Extension, given: Mapping[str, Any]) -> dict[str, Any]:
        """The settings under their parameters' names, and as the types that those are annotated with."""
        import inspect

        with extension.failures_named():
            signature = inspect.signature(extension.target)
        with suppress(Exception):  # an annotation may be one that only a type checker can read
            signature = inspect.signature(extension.target, eval_str=True)
        own = list(signature.parameters.values())[len(self.arguments) :]
        parameters = {folded(parameter.name): parameter for parameter in own}
        settings, key = {}, ""
        try:
            for key, value in given.items():
                parameter = parameters.get(key)
                settings[parameter.name if parameter else key] = _as_annotated(value, parameter)
            signature.bind(*self.arguments, **settings)
        except (TypeError, msgspec.ValidationError) as error:
            cause = str(error) if isinstance(error, TypeError) else f"`{key}`: {error}"
            takes = f"its settings are {', '.join(parameters)}" if own else "it has no settings"
            hint = f"a {self.kind} takes {' and '.join(self.arguments)}; {takes}"
            raise BadInput("plugin", f"{extension.title} cannot be called so: {cause}", hint) from error
        return settings


def _as_annotated(value: object, parameter: Any) -> object:
    if parameter is None or parameter.annotation is parameter.empty or isinstance(parameter.annotation, str):
        return value
    try:
        return msgspec.convert(
            value, parameter.annotation, strict=False, dec_hook=lambda kind, plain: kind(plain)
        )
    except TypeError:  # about the annotation, such as `str | Path`, and not about the value
        return value


@cache
def _installed(group: str) -> list["EntryPoint"]:
    from importlib.metadata import entry_points

    return list(entry_points(group=group))


VERIFIERS = ExtensionPoint(
    "verifier",
    "rsistore.verifiers",
    ("output", "task"),
    {
        "answer": "rsistore.trials.verifiers.answers.verifier:answer",
        "exact": "rsistore.trials.verifiers.builtin:exact",
        "contains": "rsistore.trials.verifiers.builtin:contains",
        "regex": "rsistore.trials.verifiers.builtin:pattern",
        "number": "rsistore.trials.verifiers.builtin:number",
        "last_number": "rsistore.trials.verifiers.last_number:last_number",
        "tests": "rsistore.trials.verifiers.tests:tests",
    },
)
# Unless a suite names its reader, the ending of the task file's name does.
READERS = ExtensionPoint(
    "reader",
    "rsistore.readers",
    ("path", "columns"),
    {
        "csv": "rsistore.tasks.csv_rows:read_csv",
        "tsv": "rsistore.tasks.csv_rows:read_tsv",
        "json": "rsistore.tasks.json_rows:read_json",
        "jsonl": "rsistore.tasks.json_rows:read_json",
        "ndjson": "rsistore.tasks.json_rows:read_json",
        "parquet": "rsistore.tasks.parquet_rows:read_parquet",
        "xlsx": "rsistore.tasks.excel_rows:read_excel",
        "yaml": "rsistore.tasks.yaml_rows:read_yaml",
        "yml": "rsistore.tasks.yaml_rows:read_yaml",
    },
)
SANDBOXES = ExtensionPoint(
    "sandbox",
    "rsistore.sandboxes",
    ("context",),
    {
        "process": "rsistore.sandboxes.process:ProcessSandbox",
        "bwrap": "rsistore.sandboxes.bubblewrap:BubblewrapSandbox",
        "docker": "rsistore.sandboxes.docker.sandbox:DockerSandbox",
        "harbor": "rsistore.sandboxes.harbor:HarborSandbox",
    },
)
PROPOSERS = ExtensionPoint(
    "proposer",
    "rsistore.proposers",
    ("context",),
    {
        "llm": "rsistore.proposers.llm:ModelProposer",
        "command": "rsistore.proposers.command:CommandProposer",
        "edits": "rsistore.proposers.edits:EditsProposer",
        "examples": "rsistore.proposers.examples:ExamplesProposer",
        "gepa": "rsistore.proposers.gepa:GepaProposer",
    },
)
IMPORTERS = ExtensionPoint(
    "importer",
    "rsistore.importers",
    ("path",),
    {
        "harbor": "rsistore.exchange.importers.harbor:read_jobs",
        "inspect": "rsistore.exchange.importers.inspect_logs:read_logs",
        "table": "rsistore.exchange.importers.table:read_table",
    },
)
