"""The routes."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lookonce.errors import LookonceError
from lookonce.options.modes import InferenceOptions
from lookonce.options.serve import ServeOptions
from lookonce.report.page import render_page
from lookonce.serve import answers
from lookonce.serve.access import check_access
from lookonce.serve.metrics import Measured
from lookonce.serve.refusal import Refusal
from lookonce.serve.uploads import Upload, Uploads
from lookonce.serve.workers import Workers
from lookonce.support.console import warn

_DEEPSTACK = "/v1/vision"
_CLIENT_CLOSED = 499  # nginx's status for it. Only the metrics see it
_HEADERS = {
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
}
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": answers.Error, "description": "A broken image or option (400), no key (401), too large (413)"},
    503: {"model": answers.Error, "description": "The queue is full"},
}
_BINARY = {"type": "string", "format": "binary"}
_PICTURES: dict[int | str, Any] = {200: {"content": {f"image/{kind}": {"schema": _BINARY} for kind in ("jpeg", "png")}}}


class PredictQuery(BaseModel, extra="forbid"):
    """What is not given is as the server was started."""

    conf: float | None = Field(None, description="Keep objects that score above this")
    iou: float | None = Field(None, description="The threshold of NMS")
    imgsz: str | None = Field(None, description="The long side of the network's input, or height,width")
    classes: list[str] | None = Field(None, description="Keep only these classes, by name or number: person,car")
    format: Literal["json", "jpeg", "png"] = Field("json", description="The objects, or the image with them drawn")


def make_app(workers: Workers, options: ServeOptions, task: str, model_name: str) -> FastAPI:
    # FastAPI's interactive pages load scripts from the network, and its telemetry would obey environment variables.
    app = FastAPI(title="lookonce", version="1", docs_url=None, redoc_url=None, telemetry={"auto_configure": False})
    uploads, registry = Uploads(options.max_megabytes), CollectorRegistry()
    keyed = [Security(HTTPBearer(auto_error=False))] if options.key else []  # which only describes it
    conf = InferenceOptions.conf if isinstance(options.conf, dict) else options.conf
    page = render_page("serve.html", task=task, conf=conf, needs_key=bool(options.key))
    app.add_middleware(Measured, registry=registry, accepted=lambda: workers.accepted)
    for kind in (Refusal, RequestValidationError, HTTPException, ClientDisconnect, LookonceError, Exception):
        app.add_exception_handler(kind, _error_response)

    @app.post("/predict", response_model=answers.Detections, dependencies=keyed, **_described("file", _PICTURES))
    async def predict(request: Request, query: Annotated[PredictQuery, Query()]) -> Response:
        """Find the objects in an image: the form's field `file`, or the whole body."""
        check_access(options.key, request.headers)
        asked = query.model_dump(exclude={"format"}) | {"classes": ",".join(query.classes or ()) or None}
        own = workers.options_with(asked)
        present = (
            answers.detections if query.format == "json" else partial(answers.picture, options=own, kind=query.format)
        )
        workers.require_room()
        async with uploads.received(request, "file") as upload:
            image = _image_of(upload, "file")
            if misplaced := sorted(upload.fields.keys() & PredictQuery.model_fields.keys()):
                raise Refusal(HTTPStatus.BAD_REQUEST, f"Give {misplaced[0]} in the query: /predict?{misplaced[0]}=...")
            return await _unless_abandoned(request, workers.answer(image, own, present))

    @app.post(f"{_DEEPSTACK}/custom/list", include_in_schema=False)
    async def list_models(request: Request) -> Response:
        async with uploads.received(request, "image") as upload:
            check_access(options.key, request.headers, upload.fields.get("api_key", ""))
        return answers.as_json({"success": True, "models": [model_name]})

    @app.post(f"{_DEEPSTACK}/custom/{{name}}", include_in_schema=False)
    @app.post(
        f"{_DEEPSTACK}/detection",
        response_model=answers.DeepStackDetections,
        **_described("image", {}, min_confidence={"type": "number"}, api_key={"type": "string"}),
    )
    async def deepstack(request: Request) -> Response:
        """Find the objects in an image, by DeepStack's protocol."""
        workers.require_room()
        async with uploads.received(request, "image") as upload:
            check_access(options.key, request.headers, upload.fields.get("api_key", ""))
            if task == "classify":
                raise Refusal(HTTPStatus.BAD_REQUEST, "The model is a classifier, which finds no boxes. Use /predict.")
            try:
                own = workers.options_with({"conf": upload.fields.get("min_confidence") or None})
            except Refusal:
                raise Refusal(HTTPStatus.BAD_REQUEST, "min_confidence must be a number from 0 to 1.") from None
            work = workers.answer(_image_of(upload, "image"), own, answers.deepstack_detections)
            return await _unless_abandoned(request, work)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answer at once, without a key. The port opens only when the model is ready."""
        return {"status": "ready"}

    @app.get("/metrics", dependencies=keyed, response_class=Response)
    async def metrics(request: Request) -> Response:
        """Give the counts and times of requests, in Prometheus's text format."""
        check_access(options.key, request.headers)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def front_page() -> Response:
        return HTMLResponse(page)

    return app


def _described(field: str, others: dict[int | str, Any], **more: dict[str, str]) -> dict[str, Any]:
    """Describe a route's errors and its body, which it reads by itself."""
    form = {"type": "object", "properties": {field: _BINARY, **more}, "required": [field]}
    content = {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": _BINARY}}
    return {"responses": others | _ERRORS, "openapi_extra": {"requestBody": {"required": True, "content": content}}}


def _image_of(upload: Upload, field: str) -> bytes:
    if not upload.image:
        message = f"There is no image. Send a file as the form's field '{field}', or as the whole body."
        raise Refusal(HTTPStatus.BAD_REQUEST, message)
    return upload.image


async def _unless_abandoned(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    """Wait for the work, or cancel it if the client hangs up first. The body must have been read."""
    answer, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        hang_up.cancel()
        del answer  # an error's traceback would lead back to it, and keep the image until a collection


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=_CLIENT_CLOSED)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        known = ", ".join(PredictQuery.model_fields)
        error = Refusal(HTTPStatus.BAD_REQUEST, f"{first['loc'][-1]}: {first['msg']}. The query takes {known}.")
    if isinstance(error, HTTPException):
        error = Refusal(HTTPStatus(error.status_code), f"{error.detail}. /openapi.json lists the routes.")
    if not isinstance(error, Refusal):  # its message may name the server's files
        warn(f"Error: {error}")
        error = Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "The model failed. The cause is in the server's log.")
    flag = {"success": False} if request.scope["path"].startswith(_DEEPSTACK) else {}
    return answers.as_json({**flag, "error": str(error)}, error.status, _HEADERS.get(error.status))
