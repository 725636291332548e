"""A demo's own key and witness, which let it run any number of times and leave the user's alone."""

from pathlib import Path

DEMO_HOME = ".rsis-home"
_MARK = "made_here"


def make_home(root: Path) -> None:
    from rsistore.ledger.keys import own_signer

    own_signer(root / DEMO_HOME)
    (root / DEMO_HOME / _MARK).write_text(_identity(root))


def is_own_demo(root: Path) -> bool:
    """A folder from someone else must not choose whom we trust, so the mark is one that no copy can carry."""
    try:
        return (root / DEMO_HOME / _MARK).read_bytes() == _identity(root).encode()
    except OSError:
        return False


def _identity(root: Path) -> str:
    from rsistore.ledger.keys import KEY_FILE

    key = (root / DEMO_HOME / KEY_FILE).lstat()
    return f"{key.st_ino} {key.st_ctime_ns}\n"
