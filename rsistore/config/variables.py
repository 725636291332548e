"""The values of environment variables, from the host or the experiment's env file."""

import io
import os
from collections.abc import Mapping
from pathlib import Path

from rsistore.config.keys import HarnessConfig
from rsistore.config.text import read_text
from rsistore.errors import BadInput
from rsistore.limits import CONFIG_BYTES


def known_variables(root: Path, harness: HarnessConfig, environ: Mapping[str, str]) -> dict[str, str]:
    """The env file's values, if there is such a file, overlaid by `environ`."""
    path = root / os.path.expanduser(harness.env_file)
    if not os.path.isfile(path):  # `.env` is also a common name for a virtual environment
        return dict(environ)
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(path, CONFIG_BYTES), newline=None))
    return {name: value for name, value in values.items() if value is not None} | dict(environ)


def passed_variables(root: Path, harness: HarnessConfig, environ: Mapping[str, str]) -> dict[str, str]:
    """The values of the names in `harness.env`. The env file is read only if `environ` lacks one."""
    known = (
        environ if all(name in environ for name in harness.env) else known_variables(root, harness, environ)
    )
    if missing := [name for name in harness.env if name not in known]:
        message = f"`harness.env` names {', '.join(missing)}, which the environment does not set"
        hint = f"export it, or add a line {missing[0]}=… to {harness.env_file}"
        raise BadInput("missing_variable", message, hint)
    return {name: known[name] for name in harness.env}
