"""The HTTP interface: its two routes, the forms of a request, and the limits."""

import base64
import json
from dataclasses import dataclass, field
from typing import NotRequired, Protocol, TypedDict

import anyio
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import UnreadablePicture
from c2c_hf.embed.backends import threads
from c2c_hf.model import Score

_TOP_K = 5  # The default of transformers' pipeline.
_USAGE = "POST a picture's bytes to /, as `curl --data-binary @photo.jpg` does."


class Health(TypedDict):
    labels: list[str]
    warning: NotRequired[str]


class Model(Protocol):
    """What is served. Both methods are called from several threads at once."""

    def classify(self, picture: bytes, top: int) -> list[Score]:
        """The likeliest labels, best first. Raises UnreadablePicture."""

    def health(self) -> Health: ...


@dataclass(frozen=True)
class Limits:
    megabytes: int  # Of a request's body.
    queue: int  # Requests held at once: arriving, waiting or being answered.
    upload_seconds: float = 60  # So that stalled uploads cannot keep the queue full.
    workers: int = field(default_factory=threads)  # Pictures classified at once. Each takes one core.


def build_app(model: Model, limits: Limits, *, loopback_only: bool = True) -> Starlette:
    api = _Api(model, limits, loopback_only)
    return Starlette(
        routes=[Route("/", api.classify, methods=["POST"]), Route("/health", api.health)],
        exception_handlers={HTTPException: _refusal, C2CError: _refusal, ClientDisconnect: _refusal},
    )


class _Api:
    def __init__(self, model: Model, limits: Limits, loopback_only: bool) -> None:
        self.model, self.limits, self.loopback_only = model, limits, loopback_only
        self.held = 0  # Only the event loop's thread touches it.
        self.workers = anyio.CapacityLimiter(limits.workers)
        self.threads = anyio.CapacityLimiter(limits.workers)  # Not the shared 40, which the health check needs.

    async def health(self, request: Request) -> Response:
        self._check_host(request)
        return JSONResponse({"status": "ok", "queue": self.held, **await run_in_threadpool(self.model.health)})

    async def classify(self, request: Request) -> Response:
        self._check_host(request)
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, f"Forms are not read. {_USAGE}")
        if self.held >= self.limits.queue:
            message = f"The queue is full, at its limit of {self.limits.queue:,}. Try again in a moment."
            raise HTTPException(503, message, {"Retry-After": "1"})
        self.held += 1
        try:
            body = await self._read(request)
            async with self.workers:
                if await request.is_disconnected():  # Under overload, answers that nobody awaits would crowd out all.
                    raise ClientDisconnect
                top_k = request.query_params.get("top_k")
                answer = await anyio.to_thread.run_sync(
                    lambda: self.model.classify(*_parse(body, top_k)), limiter=self.threads
                )
            return JSONResponse(answer)
        finally:
            self.held -= 1

    async def _read(self, request: Request) -> bytes:
        most, body = self.limits.megabytes * 1_000_000, bytearray()
        too_large = f"The request is over the limit of {self.limits.megabytes:,} MB. Send a smaller picture."
        if int(request.headers.get("content-length", 0)) > most:
            raise HTTPException(413, too_large)
        with anyio.move_on_after(self.limits.upload_seconds):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise HTTPException(413, too_large)
            return bytes(body)
        message = f"The picture did not arrive within {self.limits.upload_seconds:g} seconds."
        raise HTTPException(408, message, {"Connection": "close"})

    def _check_host(self, request: Request) -> None:
        """Against DNS rebinding: a web page can point its own name at loopback, and then read the answers."""
        if self.loopback_only and request.headers.get("host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            raise HTTPException(403, "Started without --host, this server answers only as 127.0.0.1 or localhost.")


def _parse(body: bytes, top_k: object) -> tuple[bytes, int]:
    """The body is a picture, or the JSON that `InferenceClient` sends when it is given parameters."""
    if body.lstrip().startswith(b"{"):  # No picture format starts so, and many clients send no Content-Type.
        body, parameters = _parse_json(body)
        top_k = parameters.get("top_k", top_k)
    if not body:
        raise HTTPException(400, f"The request holds no picture. {_USAGE}")
    _refuse_url(body)
    top = str(_TOP_K if top_k is None else top_k)
    if not (top.isdecimal() and len(top) < 10 and int(top) > 0):
        raise HTTPException(400, "top_k is how many labels to give: a whole number, 1 or more.")
    return body, int(top)


def _parse_json(body: bytes) -> tuple[bytes, dict[str, object]]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The request is not valid JSON: {error}.") from error
    inputs, parameters = fields.get("inputs"), fields.get("parameters") or {}
    if not (isinstance(inputs, str) and isinstance(parameters, dict)):
        raise HTTPException(400, 'A JSON request is {"inputs": ONE_PICTURE_IN_BASE64, "parameters": {"top_k": N}}.')
    if parameters.keys() - {"top_k", "function_to_apply"} or parameters.get("function_to_apply") not in (
        None,
        "softmax",
    ):
        raise HTTPException(400, 'The only parameters are top_k, and function_to_apply with the value "softmax".')
    text = inputs.encode(errors="replace")
    _refuse_url(text)
    try:
        # A data URL has a prefix up to a comma, and the `base64` command breaks lines.
        return base64.b64decode(b"".join(text.rpartition(b",")[2].split()), validate=True), parameters
    except ValueError as error:
        raise HTTPException(400, '"inputs" is not in base64.') from error


def _refuse_url(sent: bytes) -> None:
    if sent[:8].lower().startswith((b"http://", b"https://")):
        raise HTTPException(400, f"This server fetches no URL. {_USAGE}")


async def _refusal(request: Request, error: Exception) -> Response:
    """`{"error": ...}`, which `InferenceClient` shows in its exception."""
    if isinstance(error, HTTPException):
        message = f"{error.detail}. {_USAGE}" if error.status_code in (404, 405) else error.detail
        return JSONResponse({"error": message}, error.status_code, error.headers)
    if isinstance(error, UnreadablePicture):
        return JSONResponse({"error": f"The picture cannot be read: {error.reason}."}, 400)
    return JSONResponse({"error": str(error)}, 500 if isinstance(error, C2CError) else 400)
