"""The viewer's HTTP server. It listens on loopback, and every address begins with a secret token."""

import asyncio
import errno
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from aiohttp import web
from markupsafe import Markup

from rsistore.campaign.label import labellable
from rsistore.errors import BadInput, Refused, RsisError
from rsistore.experiment.handle import Experiment
from rsistore.records.events import Label
from rsistore.reports.html.rendering import render
from rsistore.reports.viewer import campaign_pages, question_pages
from rsistore.reports.viewer.question_pages import Redirect
from rsistore.reports.viewer.visit import ViewedStore, Visit

T = TypeVar("T")
Page = Callable[[Visit], Markup | str | Redirect]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

DEFAULT_PORT = 7747

PAGES: dict[str, Page] = {
    "/": campaign_pages.overview,
    "/runs": campaign_pages.runs,
    "/harnesses": campaign_pages.harnesses,
    "/harnesses/{id}": campaign_pages.harness,
    "/labels": campaign_pages.labels,
    "/questions/{id}": question_pages.question,
    "/questions/{id}/task": question_pages.task,
    "/trials/{id}": question_pages.trial,
    "/trials/{id}/{part}": question_pages.whole_text,
    "/go": question_pages.go,
}

_FILES = {"viewer.css": "text/css", "viewer.js": "text/javascript"}
_LABELS: dict[object, Label | None] = {"pass": "pass", "fail": "fail", "clear": None}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(
    experiment: Experiment, trusted_keys: Collection[str], port: int | None, ready: Callable[[str], None]
) -> None:
    """Until Ctrl-C. `ready` is given the address. Without `port`, the usual one if it is free."""
    with _listening(port) as listener, ThreadPoolExecutor(1) as reader:
        # A token in the path is sent to this port alone. A cookie would go to every server on the machine.
        viewed = reader.submit(ViewedStore, experiment, f"/{secrets.token_hex(16)}", trusted_keys).result()
        try:
            reader.submit(_check_readable, viewed).result()
            asyncio.run(ViewerServer(viewed, reader, listener).run(ready))
        finally:
            reader.submit(viewed.labels.close).result()
            reader.submit(viewed.close).result()


def _check_readable(viewed: ViewedStore) -> None:
    with viewed.reading():
        pass


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        cause = "is in use" if error.errno == errno.EADDRINUSE else "cannot be opened"
        raise BadInput(
            "port", f"port {port} {cause}", "give another, or `--port 0` for any free one"
        ) from error


class ViewerServer:
    """All work on the store is done by `reader`, one job at a time."""

    def __init__(self, viewed: ViewedStore, reader: ThreadPoolExecutor, listener: socket.socket) -> None:
        self._viewed, self._reader, self._listener = viewed, reader, listener

    async def run(self, ready: Callable[[str], None]) -> None:
        app, root = web.Application(middlewares=[self._guard]), self._viewed.root
        app.add_routes(web.get(root + path, partial(self._page, page)) for path, page in PAGES.items())
        app.add_routes(web.get(f"{root}/{name}", partial(self._file, name)) for name in _FILES)
        app.add_routes(
            [web.post(f"{root}/labels", self._label), web.get(root, partial(self._page, PAGES["/"]))]
        )
        runner, stopped = web.AppRunner(app, access_log=None, shutdown_timeout=1), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        await runner.setup()
        try:
            await web.SockSite(runner, self._listener).start()
            ready(f"http://127.0.0.1:{self._listener.getsockname()[1]}{root}/")
            while not stopped.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopped.wait(), 1)
                await self._read(self._viewed.labels.write_waiting)
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        response: web.StreamResponse
        if refusal := self._refusal(request):
            response = web.Response(status=403, text=f"{refusal}\n")
        else:
            try:
                response = await handler(request)
            except web.HTTPException as failure:
                unknown = BadInput("address", failure.reason.lower(), "go back to the first page")
                response = self._error_page(unknown, failure.status)
            except RsisError as error:
                status = 404 if isinstance(error, BadInput) else 409 if isinstance(error, Refused) else 500
                response = self._error_page(error, status)
            except OSError as error:
                response = self._error_page(
                    BadInput("file", str(error), "check that the store is there"), 500
                )
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def _refusal(self, request: web.Request) -> str | None:
        """Any port may be named, since a tunnel may give the viewer another."""
        host, token = request.headers.get("Host", ""), request.path[: len(self._viewed.root)]
        if host.partition(":")[0].lower() not in ("127.0.0.1", "localhost"):
            return "The viewer answers only as 127.0.0.1 or localhost."
        if not secrets.compare_digest(token.encode(errors="replace"), self._viewed.root.encode()):
            return "This address lacks the viewer's token. Open the one that `rsis ui` printed."
        if request.method not in ("GET", "HEAD") and request.headers.get("Origin") != f"http://{host}":
            return "Only the viewer's own pages may write."
        return None

    async def _page(self, page: Page, request: web.Request) -> web.Response:
        version = f'"{self._viewed.version()}"'
        if request.headers.get("If-None-Match") == version:
            return web.Response(status=304)
        made = await self._read(partial(self._make, page, {**request.query, **request.match_info}, version))
        if isinstance(made, Redirect):
            return web.Response(status=303, headers={"Location": made.address})
        kind = "text/html" if isinstance(made, Markup) else "text/plain"
        return web.Response(text=str(made), content_type=kind, headers={"ETag": version})

    def _make(self, page: Page, given: Mapping[str, str], version: str) -> Markup | str | Redirect:
        with self._viewed.reading() as history:
            return page(Visit(self._viewed, history, given, version))

    async def _file(self, name: str, request: web.Request) -> web.Response:
        """It may be kept, since the next viewer has another token."""
        headers = {"Cache-Control": "private, max-age=86400"}
        return web.Response(text=str(render(f"viewer/{name}")), content_type=_FILES[name], headers=headers)

    async def _label(self, request: web.Request) -> web.Response:
        form = await request.post()
        receipt, label, note = form.get("receipt"), str(form.get("label")), form.get("note", "")
        if not (isinstance(receipt, str) and isinstance(note, str) and label in _LABELS):
            raise web.HTTPBadRequest(reason="A label needs a receipt, and pass, fail or clear")

        def give() -> str:
            with self._viewed.reading() as history:
                found = labellable(history, receipt[:100])
            self._viewed.labels.give(found, _LABELS[label], note if _LABELS[label] else "")
            return found

        return web.Response(
            status=303, headers={"Location": f"{self._viewed.root}/trials/{await self._read(give)}"}
        )

    def _read(self, job: Callable[[], T]) -> Awaitable[T]:
        return asyncio.wrap_future(self._reader.submit(job))

    def _error_page(self, error: RsisError, status: int) -> web.Response:
        page = render("viewer/error.html", viewed=self._viewed, error=error)
        return web.Response(status=status, text=str(page), content_type="text/html")
