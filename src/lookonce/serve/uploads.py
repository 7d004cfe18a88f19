"""Receives request bodies into memory, within limits of size and time. Nothing is written to disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from lookonce.serve.refusal import Refusal, busy

UPLOAD_SECONDS = 30.0
_LARGEST_BODIES_AT_ONCE = 16
_MOST_PARTS = 16


class Upload(NamedTuple):
    image: bytes  # empty if there is none
    fields: dict[str, str]  # the other parts of a form


class Uploads:
    """Limits each body, and all that are in memory together. A slow upload holds no place in the queue."""

    def __init__(self, megabytes: float) -> None:
        self._megabytes, self._limit = megabytes, round(1e6 * megabytes)
        self._held = 0

    @asynccontextmanager
    async def received(self, request: Request, field: str) -> AsyncIterator[Upload]:
        """Read the image in a form's `field`, or else the whole body. It counts as held until the block ends."""
        size = 0

        async def chunks() -> AsyncGenerator[bytes]:
            nonlocal size
            async for chunk in request.stream():
                size += len(chunk)
                self._held += len(chunk)
                self._check(size)
                yield chunk

        self._check(int(request.headers.get("content-length", 0)))
        try:
            try:
                async with asyncio.timeout(UPLOAD_SECONDS), aclosing(chunks()) as body:
                    upload = await self._parsed(request, body, field)
            except TimeoutError:
                raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"The upload took more than {UPLOAD_SECONDS:g} s.") from None
            yield upload
        finally:
            self._held -= size

    def _check(self, size: int) -> None:
        if size > self._limit:
            message = f"The upload is larger than the limit of {self._megabytes:g} MB. Scale the image down."
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        if self._held > _LARGEST_BODIES_AT_ONCE * self._limit:
            raise busy()

    async def _parsed(self, request: Request, body: AsyncGenerator[bytes], field: str) -> Upload:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return Upload(b"".join([chunk async for chunk in body]), {})
        parser = MultiPartParser(request.headers, body, max_files=_MOST_PARTS, max_fields=_MOST_PARTS)
        parser.spool_max_size = self._limit  # beyond which it would write to disk
        try:
            form = await parser.parse()
        except (MultiPartException, FormParserError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"The form cannot be read: {error}") from None
        try:
            if len(files := [part for part in form.getlist(field) if isinstance(part, UploadFile)]) > 1:
                raise Refusal(HTTPStatus.BAD_REQUEST, f"The form has {len(files)} images. Send one in each request.")
            texts = {name: value for name, value in form.items() if isinstance(value, str)}
            return Upload(await files[0].read() if files else b"", texts)
        finally:
            await form.close()
