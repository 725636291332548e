"""An allowed_signers file, read as ssh-keygen(1) reads it. A line that it would refuse allows nothing."""

import re
from datetime import UTC, datetime
from pathlib import Path

from rsistore.config.text import read_text
from rsistore.errors import BadInput
from rsistore.ledger.signing import NAMESPACE
from rsistore.limits import CONFIG_BYTES

_KEY = r"ssh-ed25519[ \t]+(?P<key>AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42})(?:[ \t].*)?"
# Not `cert-authority`: an authority signs certificates, not entries.
_OPTION = r'((?i:namespaces|valid-after|valid-before))="((?:\\"|[^"])*+)"'
_LINE = rf'(?P<who>"[^"]+"|[^ \t"]+)[ \t]+(?:(?P<options>{_OPTION}(?:,{_OPTION})*)[ \t]+)?{_KEY}'
_ANY_BARE_KEY = r"(?:ssh|ecdsa|sk)-\S+[ \t]+AAAA"


def allowed_lines(path: Path, *, bare_keys: bool = False) -> dict[str, str]:
    """Each key with its line. A key with no principal counts with `bare_keys`, or in a file of only such."""
    lines = [line.strip(" \t\r") for line in read_text(path, CONFIG_BYTES).split("\n")]
    lines = [line for line in lines if line and not line.startswith("#")]
    if bare_keys or all(re.match(_ANY_BARE_KEY, line) for line in lines):
        lines = [f"* {line}" if re.match(_ANY_BARE_KEY, line) else line for line in lines]
    return {
        f"ssh-ed25519 {match['key']}": line
        for line in lines
        if (match := re.fullmatch(_LINE, line))
        and any(name and name[0] != "!" for name in match["who"].strip('"').split(","))
        and _allows(match["options"] or "", path)
    }


def _allows(written: str, path: Path) -> bool:
    pairs = re.findall(_OPTION, written)
    options = {name.lower(): value for name, value in pairs}
    patterns = [one for one in options.get("namespaces", "*").split(",") if _matches(one.removeprefix("!"))]
    now = datetime.now(UTC)
    after, before = (
        _moment(options[name], path) if name in options else now for name in ("valid-after", "valid-before")
    )
    in_namespace = bool(patterns) and not any(one.startswith("!") for one in patterns)
    return len(options) == len(pairs) and in_namespace and after <= now <= before


def _matches(pattern: str) -> bool:
    """Only `*` and `?` are special."""
    from fnmatch import fnmatchcase

    return "[" not in pattern and fnmatchcase(NAMESPACE, pattern)


def _moment(text: str, path: Path) -> datetime:
    try:
        if not (match := re.fullmatch(r"([0-9]{8}(?:[0-9]{4}|[0-9]{6})?)((?i:Z|UTC))?", text)):
            raise ValueError(text)
        moment = datetime.strptime(match[1].ljust(14, "0"), "%Y%m%d%H%M%S")
        moment = moment.replace(tzinfo=UTC) if match[2] else moment.astimezone()
        if moment.timestamp() <= 0:
            raise ValueError(text)
    except (ValueError, OverflowError) as error:
        raise BadInput("signers", f"{path}: {text!r} is not a time", "write YYYYMMDD[HHMM[SS]][Z]") from error
    return moment
