"""Ed25519 signatures in OpenSSH's SSHSIG form, so that `ssh-keygen -Y verify` can check an entry."""

import base64
import os
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rsistore.errors import BadInput

if TYPE_CHECKING:  # commands that only read load no cryptography
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

NAMESPACE = "rsistore"

_ALGORITHM = b"ssh-ed25519"


class Signer(Protocol):
    public_key: str

    def sign(self, message: bytes) -> bytes:
        """The signature in base64, without OpenSSH's BEGIN and END lines."""


class KeySigner:
    def __init__(self, key: "Ed25519PrivateKey") -> None:
        self._key = key
        self._blob = _strings(_ALGORITHM, key.public_key().public_bytes_raw())
        self.public_key = f"ssh-ed25519 {base64.b64encode(self._blob).decode()}"

    def sign(self, message: bytes) -> bytes:
        return _envelope(self._blob, self._key.sign(_signed_data(message)))


class AgentSigner:
    """Signs through ssh-agent, so that rsistore never sees the key or its passphrase."""

    def __init__(self, public_key: str) -> None:
        self.public_key = public_key

    def sign(self, message: bytes) -> bytes:
        import subprocess
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            # With no private key beside this one, ssh-keygen cannot fall back on asking for a passphrase.
            Path(folder, "key.pub").write_text(self.public_key)
            command = ["ssh-keygen", "-Y", "sign", "-n", NAMESPACE, "-f", os.path.join(folder, "key.pub")]
            # In a session of its own, so that Ctrl-C does not cost the entry that records the stop.
            asked = subprocess.run(command, input=message, capture_output=True, start_new_session=True)
        signature = b"".join(asked.stdout.splitlines()[1:-1])
        if not signature_holds(self.public_key, message, signature):
            hint = "load the key with `ssh-add`, or choose another with `rsis key --use FILE`"
            raise BadInput("key", f"ssh-agent does not sign with your key, {self.public_key}", hint)
        return signature


def signature_holds(public_key: str, message: bytes, signature: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        blob = base64.b64decode(public_key.removeprefix("ssh-ed25519 "), validate=True)
        raw = base64.b64decode(signature, validate=True)[-64:]
        Ed25519PublicKey.from_public_bytes(blob[-32:]).verify(raw, _signed_data(message))
    except (ValueError, InvalidSignature):
        return False
    # Only one spelling is valid, so nobody without the key can give an entry another id.
    return blob == _strings(_ALGORITHM, blob[-32:]) and signature == _envelope(blob, raw)


def _strings(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(4) + value for value in values)


def _signed_data(message: bytes) -> bytes:
    from cryptography.hazmat.primitives.hashes import SHA512, Hash  # hashlib would load a second OpenSSL

    hashed = Hash(SHA512())
    hashed.update(message)
    return b"SSHSIG" + _strings(NAMESPACE.encode(), b"", b"sha512", hashed.finalize())


def _envelope(key_blob: bytes, raw: bytes) -> bytes:
    fields = _strings(key_blob, NAMESPACE.encode(), b"", b"sha512", _strings(_ALGORITHM, raw))
    return base64.b64encode(b"SSHSIG" + (1).to_bytes(4) + fields)
