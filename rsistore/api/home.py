"""The one user setting that the library reads, so that Python and the command share a witness."""

from collections.abc import Mapping
from pathlib import Path


def user_home(environ: Mapping[str, str]) -> Path:
    """Where the user's key and witness are."""
    if chosen := environ.get("RSIS_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("rsistore")
