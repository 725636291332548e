"""Other experiments that a command is told to read."""

from pathlib import Path

from msgspec.structs import replace

from rsis.app import App
from rsistore.errors import BadInput
from rsistore.experiment.handle import STORE_FOLDER, Experiment


def stored_at(app: App, path: Path) -> Experiment:
    """`path` is an experiment's folder or a bundle."""
    if path.is_file():
        return replace(app, bundle=path.absolute()).experiment()
    if not (path / STORE_FOLDER).is_dir():
        hint = f"name an experiment's own folder, which holds {STORE_FOLDER}, or a bundle"
        raise BadInput("file", f"{path} has no store", hint)
    return app.experiment(path.resolve())
