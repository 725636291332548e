"""Which key a user signs with, and whose keys they trust. Both are kept in their home."""

import os
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

from rsistore.config.text import read_text
from rsistore.errors import BadInput
from rsistore.ledger.allowed_signers import allowed_lines
from rsistore.ledger.signing import AgentSigner, KeySigner, Signer
from rsistore.limits import CONFIG_BYTES
from rsistore.records.events import Entry, Redacted
from rsistore.store.durable import create_once

KEY_FILE = "signing_key"
CHOSEN_FILE = "chosen_keys"  # a public key and its file on each line; the last one signs
SIGNERS_FILE = "allowed_signers"

# The key that rsistore makes is a bare seed: to load the reader of OpenSSH keys would slow every commit.
_OWN_KEY = "rsistore-ed25519-private-key"
_KEY_HINT = "rsistore signs with an Ed25519 OpenSSH key; `ssh-keygen -t ed25519` makes one"
_KEY_LINE = re.compile(r"(.*?)(?<!\S)ssh-ed25519\s+([A-Za-z0-9+/]{68})(?!\S)")


def own_signer(home: Path) -> Signer:
    """The key that the user chose, or else one that is made on first use."""
    if chosen := _chosen(home):
        public_key, path = chosen[-1]
        if not path.is_file() or (signer := signer_at(path)).public_key != public_key:
            message = f"your signing key {path} is gone, or has become another key"
            raise BadInput("key", message, "choose a key with `rsis key --use FILE`")
        signer.sign(b"")  # so that an agent without the key stops a command before it spends anything
        return signer
    if not (home / KEY_FILE).exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        create_once(home / KEY_FILE, f"{_OWN_KEY} {os.urandom(32).hex()}\n".encode())
    return signer_at(home / KEY_FILE)


def signer_at(path: Path) -> Signer:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    text = read_text(path, CONFIG_BYTES)
    if seed := re.fullmatch(rf"{_OWN_KEY} ([0-9a-f]{{64}})", text.strip()):
        return KeySigner(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(seed[1])))
    return _ssh_signer(path, text)


def _ssh_signer(path: Path, text: str) -> Signer:
    """A public key, or a private one with a passphrase, signs through ssh-agent."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_ssh_private_key

    if public := _KEY_LINE.match(text):
        return AgentSigner(f"ssh-ed25519 {public[2]}")
    try:
        key = load_ssh_private_key(text.encode(), password=None)
    except TypeError as locked:
        if (beside := path.with_name(f"{path.name}.pub")).is_file():
            return signer_at(beside)
        hint = f"run `ssh-keygen -y -f {shlex.quote(str(path))} > {shlex.quote(str(beside))}`"
        raise BadInput("key", f"{path} has a passphrase, and no public key beside it", hint) from locked
    except (ValueError, UnsupportedAlgorithm) as error:
        raise BadInput("key", f"{path} is not an Ed25519 key: {error}", _KEY_HINT) from error
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput("key", f"{path} is not an Ed25519 key", _KEY_HINT)
    return KeySigner(key)


def choose_key(home: Path, path: Path) -> Signer:
    """Sign with this key from now on. The key stays where it is, and earlier ones stay trusted."""
    private = path.with_suffix("")
    path = private if path.suffix == ".pub" and private.is_file() else path
    signer = signer_at(path)
    signer.sign(b"")  # an agent may not hold the key
    _append(home / CHOSEN_FILE, [f"{signer.public_key} {path.absolute()}"])
    return signer


def own_keys(home: Path) -> set[str]:
    """The keys that the user trusts: all their own, and those in their list. Looking does not make one."""
    made = {signer_at(home / KEY_FILE).public_key} if (home / KEY_FILE).exists() else set()
    listed = allowed_lines(home / SIGNERS_FILE, bare_keys=True) if (home / SIGNERS_FILE).exists() else {}
    return made | listed.keys() | {public_key for public_key, _ in _chosen(home)}


def redacted_by(entries: Iterable[Entry], trusted_keys: Collection[str]) -> set[str]:
    """The blobs that these entries redact. What another key signed removes nothing."""
    events = (entry.event for entry in entries if entry.signer in trusted_keys)
    return {
        blob for event in events if isinstance(event, Redacted) and not event.lost for blob in event.blobs
    }


def trust(home: Path, path: Path) -> list[str]:
    """Add a file's keys to the user's list. Returns those that are new to it."""
    new = {key: line for key, line in allowed_lines(path).items() if key not in own_keys(home)}
    _append(home / SIGNERS_FILE, list(new.values()))
    return sorted(new)


def listed_keys(path: Path) -> set[str]:
    """The Ed25519 keys that an allowed_signers file, or a .pub file, allows to sign for rsistore today."""
    return set(allowed_lines(path))


def _chosen(home: Path) -> list[tuple[str, Path]]:
    text = read_text(home / CHOSEN_FILE, CONFIG_BYTES) if (home / CHOSEN_FILE).exists() else ""
    return [(key, Path(path)) for key, path in re.findall(r"^(ssh-ed25519 \S+) (.+)$", text, re.M)]


def _append(path: Path, lines: list[str]) -> None:
    if lines:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lead = "\n" if path.exists() and not path.read_bytes().endswith(b"\n") else ""
        with path.open("a", encoding="utf-8") as file:
            file.write(lead + "".join(f"{line}\n" for line in lines))
