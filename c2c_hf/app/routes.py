"""Every address of the app, who may open it, and how a refusal is sent.

All but the first page and the static files lie under a secret token, as in `/TOKEN/review?class=fox&start=48`. It is
in the path because a Space is shown in a frame, where browsers refuse cookies. Links are relative, and so keep it.
"""

import re
import secrets
from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from c2c_hf.app import learn_tab, results_tab, review_tab, ship_tab, try_tab
from c2c_hf.app.markup import TABS, Call, render
from c2c_hf.app.session import Host
from c2c_hf.core.messages import C2CError

# A handler returns HTML, a whole response, or None if it has nothing to say.
Handler = Callable[[Call], str | Response | None]

_STATIC = Path(__file__).with_name("static")
_MOST_FORM_BYTES = 6_000_000  # Room for the longest list of the longest names.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src-attr 'unsafe-inline'; form-action 'self'",
    "Referrer-Policy": "no-referrer",  # The address holds the token, and pictures link to other sites.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _picture(call: Call) -> Response:
    hash, pictures = call.text("hash"), call.project.folder.pictures
    found = re.fullmatch("[0-9a-f]{64}", hash) and pictures.has(hash)
    return call.jpeg(pictures.path(hash).read_bytes()) if found else FileResponse(_STATIC / "no-picture.svg", 404)


_HANDLERS: dict[str, Handler] = {
    "GET ": lambda call: RedirectResponse("try" if call.host.hosted else "learn"),
    "GET job": lambda call: call.render("job"),
    "POST cancel": lambda call: call.session.cancel(call.text("job")),
    "POST dismiss": lambda call: call.session.dismiss(call.text("job")),
    "GET picture": _picture,
    "GET learn": learn_tab.show,
    "POST learn": learn_tab.learn,
    "POST query": learn_tab.query,
    "POST more": learn_tab.more,
    "POST photos": learn_tab.add_photos,
    "POST merge": learn_tab.merge,
    "POST rename": learn_tab.rename,
    "POST remove": learn_tab.remove,
    "GET review": review_tab.show,
    "POST decide": review_tab.decide,
    "POST forget": review_tab.forget,
    "POST retrain": review_tab.retrain,
    "GET try": try_tab.show,
    "POST try": try_tab.add,
    "POST correct": try_tab.correct,
    "GET tried": try_tab.preview,
    "GET nearest": try_tab.nearest,
    "GET results": results_tab.show,
    "POST evaluate": results_tab.evaluate,
    "POST test-photos": results_tab.add_photos,
    "POST remove-set": results_tab.remove_photos,
    "GET tested": results_tab.preview,
    "GET ship": ship_tab.show,
    "POST export": ship_tab.export,
    "GET download": ship_tab.download,
    "POST preview-push": ship_tab.preview_push,
}


def site(host: Host) -> Starlette:
    async def entrance(request: Request) -> Response:
        if host.hosted:
            return _sent(render("entrance", token=secrets.token_hex(16)))
        refusal = "Open the whole address that was printed when the app started. It is another at each start."
        return _sent(PlainTextResponse(refusal, 403))

    async def under_token(request: Request) -> Response:
        token, name = request.path_params["token"], request.path_params["name"]
        if not (session := host.session_of(token)):
            return _sent(Response(status_code=404)) if host.hosted else await entrance(request)
        call = Call(host, token, session, name, request.query_params)
        try:
            if (request.method, name) == ("PUT", "upload"):
                data = await _body(request, host.uploads.most_file_bytes)
                await run_in_threadpool(host.uploads.receive, token, call.text("batch"), call.text("name"), data)
                return _sent(None)
            if not (handler := _HANDLERS.get(f"{request.method} {name}")):
                return _sent(Response(status_code=404))
            if request.method == "POST":
                call.values = QueryParams(await _body(request, _MOST_FORM_BYTES))
            return _sent(await run_in_threadpool(handler, call))
        except ClientDisconnect:
            return Response(status_code=400)
        except (C2CError, OSError) as error:
            if request.method == "GET" and name in TABS:
                return _sent(HTMLResponse(call.render("trouble", error=str(error)), 400))
            return _sent(PlainTextResponse(call.worded(str(error)).encode(errors="replace"), 400))

    return Starlette(
        routes=[
            Route("/", entrance),
            Mount("/static", StaticFiles(directory=_STATIC)),
            Route("/{token}/{name:path}", under_token, methods=["GET", "POST", "PUT"]),
        ]
    )


async def _body(request: Request, most_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise C2CError(f"That is over the limit of {most_bytes // 1_000_000} MB.")
    return bytes(body)


def _sent(reply: str | Response | None) -> Response:
    response = Response(status_code=204) if reply is None else HTMLResponse(reply) if isinstance(reply, str) else reply
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response
