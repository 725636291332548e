"""A task's identity, whatever its id, suite or target."""

import unicodedata

from blake3 import blake3

# Witnesses remember spent tasks by fingerprint, so a version's rule never changes.
_VERSION = "v1-"


def fingerprint(shown: str) -> str:
    """A hash of what the agent is shown, in NFC and with white space collapsed."""
    text = " ".join(unicodedata.normalize("NFC", shown).split())
    return _VERSION + blake3(b"fingerprint\0" + text.encode(errors="surrogatepass")).hexdigest()
