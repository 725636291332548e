"""Where `rsis` starts. A bare `rsis status` has nothing to parse, and is spared the loading of the parser."""

import os
import sys
from contextlib import suppress
from typing import NoReturn

from rsistore.errors import RsisError


def start() -> NoReturn:
    if sys.argv[1:] in (["status"], ["status", "--json"]):
        with suppress(RsisError, OSError):  # it only reads, so `main` tries again and explains
            _status(as_json="--json" in sys.argv)
    from rsis.main import main

    main()


def _status(*, as_json: bool) -> NoReturn:
    # msgspec loads it only where it is installed, and it brings `inspect`: a tenth of this command's time.
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    import msgspec  # noqa: F401

    del sys.modules["typing_extensions"]

    from rsis.context import App
    from rsis.views.status import view
    from rsistore.queries.status import status

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app = App(json=as_json)
    app.show(status(app.stored()), view)
    os._exit(0)  # all is flushed and closed, and Python would only take its objects apart


if __name__ == "__main__":
    start()
