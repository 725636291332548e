"""The secrets in a Harbor job. Harbor saves `--ak` values in clear, and an agent's log can hold anything."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rsistore.records.lenient import Json, parse_object
from rsistore.store.secrets import Secrets

_CREDENTIAL = re.compile(
    r"(keys?|token|secrets?|passw(or)?d|passphrase|credentials?|auth|authorization|cookie|_pw|_pass)(?![a-z])",
    re.IGNORECASE,
)
# Such a setting says where a credential is found, as `model_api_key_name` does.
_POINTER = re.compile(r"_(name|env|var|file|path|mode|type)$", re.IGNORECASE)
_TEMPLATE = re.compile(r"\$\{(\w+)(?::-([^}]{0,500}+))?\}")
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.+)", re.DOTALL)
_NUMBER = re.compile(r"[\d.]{1,15}")
_DEEPEST = 50

_RANDOM = rb"(?=[\w.+/~-]{0,200}\d)(?=[\w.+/~-]{0,200}[A-Za-z])[\w.+/~-]{16,}=*"


def _word_start(prefix: bytes) -> bytes:
    """The prefix comes first and the look-behind after, since `re` finds a leading literal far faster."""
    return rb"%b(?:(?<![A-Za-z0-9]%b)|(?<=\\[nrt]%b))" % (prefix, prefix, prefix)


# Each pattern's one group is the secret.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rb"(%b(?=[\w-]{0,200}\d)[\w-]{20,})" % _word_start(b"sk-"),
        rb"(%b[A-Za-z0-9]{30,})" % _word_start(b"hf_"),
        rb"(gh[pousr]_[A-Za-z0-9]{36,})",
        rb"(github_pat_\w{40,})",
        rb"(AIza[\w-]{35})",
        rb"(%b[A-Z0-9]{16})\b" % _word_start(b"AKIA"),
        rb"(%b[\w-]{8,500}+\.eyJ[\w-]{8,}\.[\w-]{8,})" % _word_start(b"eyJ"),
        rb"PRIVATE KEY-----([A-Za-z0-9+/=\s\\]{32,})",
        rb"rsistore-ed25519-private-key (\w{32,})",
        rb"://[\w.%+-]*:([^\s\"'\\/@\[]{1,200})@",
        rb"Bearer (%b)" % _RANDOM,
        *(
            rb"%b\\?[\"']? ?[=:] ?\\?[\"']?(%b)" % (name, _RANDOM)
            for name in (b"_KEY", b"TOKEN", b"SECRET", b"PASSWORD", b"api_key", b"api-key", b"apiKey")
        ),
    )
]


class JobSecrets:
    """Masks the credentials in the configs and the environment, and whatever looks like a key."""

    def __init__(self, configs: Iterable[Json], environment: Mapping[str, str], public: str) -> None:
        """A variable that only repeats part of `public`, such as the model's name, is no secret."""
        named = [setting for config in configs for setting in _settings(config, "", inside=False)]
        named += [(name, value) for name, value in environment.items() if _is_credential(name)]
        names: dict[str, str] = {}
        for name, setting in named:
            for value in _values(setting, environment):
                if _is_secret(name, value, public):
                    names.setdefault(value, re.sub(r"[^\w.-]", "_", name, flags=re.ASCII))
        labelled: dict[str, str] = {}
        for value, name in names.items():
            labelled[f"{name}.{len(labelled)}" if name in labelled else name] = value
        self._known = Secrets(labelled)

    def mask(self, data: bytes) -> bytes:
        data = self._known.mask(data)
        for shape in _SHAPES:
            data = shape.sub(_without_group, data)
        return data

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="replace")).decode(errors="replace")


def _without_group(match: re.Match[bytes]) -> bytes:
    return (
        match.string[match.start() : match.start(1)]
        + b"[redacted]"
        + match.string[match.end(1) : match.end()]
    )


def _is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name)) and not _POINTER.search(name)


def _is_secret(name: str, value: str, public: str) -> bool:
    if _NUMBER.fullmatch(value):  # masking a limit such as TOKEN_BUDGET would wreck the JSON around it
        return "pass" in name.lower()
    if _is_credential(name):
        return bool(value.strip("*"))
    return value not in public and not value.startswith(("/", "~/"))


def _settings(value: Any, name: str, *, inside: bool, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each text in an `env` table or under a credential's name, also within a saved command line."""
    if depth > _DEEPEST:
        return
    inside = inside or _is_credential(name)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _settings(
                item, key, inside=inside or name == "env" or name.endswith("_env"), depth=depth + 1
            )
    elif isinstance(value, list):
        for before, item in zip([None, *value], value, strict=False):
            is_flag = isinstance(before, str) and before.startswith("--")
            yield from _settings(
                item, str(before).lstrip("-") if is_flag else name, inside=inside, depth=depth + 1
            )
    elif isinstance(value, str):
        if inside:
            yield name, value
        if value.startswith("{"):
            yield from _settings(parse_object(value), name, inside=False, depth=depth + 1)
        elif assigned := _ASSIGNMENT.fullmatch(value):
            yield from _settings(assigned[2], assigned[1], inside=False, depth=depth + 1)


def _values(setting: str, environment: Mapping[str, str]) -> list[str]:
    """`${NAME:-default}` stands for the host's value or the default, and `Bearer X` gives away X."""
    if templates := _TEMPLATE.findall(setting):
        return [value for name, default in templates for value in (environment.get(name, ""), default)]
    return [re.sub(r"^(Bearer|Basic|Token) ", "", setting)]
