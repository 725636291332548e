"""Ed25519 signatures in OpenSSH's SSHSIG form, so that `ssh-keygen -Y verify` can check an entry."""

import base64
import hashlib
import re
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from rsistore.errors import BadInput
from rsistore.store.durable import create_once

NAMESPACE = "rsistore"
KEY_FILE = "signing_key"

_ALGORITHM = b"ssh-ed25519"
_PUBLIC_KEY = re.compile(r"(?<!\S)ssh-ed25519\s+([A-Za-z0-9+/]{68})(?!\S)")


class Signer:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = key
        self._blob = _strings(_ALGORITHM, key.public_key().public_bytes_raw())
        self.public_key = f"ssh-ed25519 {base64.b64encode(self._blob).decode()}"

    def sign(self, message: bytes) -> bytes:
        """The signature in base64, without OpenSSH's BEGIN and END lines."""
        return _envelope(self._blob, self._key.sign(_signed_data(message)))


def signature_holds(public_key: str, message: bytes, signature: bytes) -> bool:
    try:
        blob = base64.b64decode(public_key.removeprefix("ssh-ed25519 "), validate=True)
        raw = base64.b64decode(signature, validate=True)[-64:]
        Ed25519PublicKey.from_public_bytes(blob[-32:]).verify(raw, _signed_data(message))
    except (ValueError, InvalidSignature):
        return False
    # Only one spelling is valid, so nobody without the key can give an entry another id.
    return blob == _strings(_ALGORITHM, blob[-32:]) and signature == _envelope(blob, raw)


def own_signer(home: Path) -> Signer:
    """The user's key, made on first use."""
    from cryptography.hazmat.primitives import serialization as formats

    path = home / KEY_FILE
    if not path.exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        new = Ed25519PrivateKey.generate()
        create_once(
            path,
            new.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()),
        )
    hint = "restore the file from a backup; it must be an Ed25519 OpenSSH key with no passphrase"
    try:
        key = formats.load_ssh_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise BadInput("key", f"cannot use the signing key {path}: {error}", hint) from error
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput("key", f"the signing key {path} is not an Ed25519 key", hint)
    return Signer(key)


def own_keys(home: Path) -> set[str]:
    """The user's public key, if they have one. Looking does not make one."""
    return {own_signer(home).public_key} if (home / KEY_FILE).exists() else set()


def listed_keys(path: Path) -> set[str]:
    """The Ed25519 keys in an allowed_signers file or a .pub file."""
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    matches = (_PUBLIC_KEY.search(line) for line in lines if not line.lstrip().startswith("#"))
    return {f"ssh-ed25519 {match[1]}" for match in matches if match}


def _strings(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(4) + value for value in values)


def _signed_data(message: bytes) -> bytes:
    return b"SSHSIG" + _strings(NAMESPACE.encode(), b"", b"sha512", hashlib.sha512(message).digest())


def _envelope(key_blob: bytes, raw: bytes) -> bytes:
    fields = _strings(key_blob, NAMESPACE.encode(), b"", b"sha512", _strings(_ALGORITHM, raw))
    return base64.b64encode(b"SSHSIG" + (1).to_bytes(4) + fields)
