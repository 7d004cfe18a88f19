"""HTTP, and only to an address that the user asked for."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse, InvalidURL
from typing import IO
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from lookonce.errors import DataError
from lookonce.support.console import progress

MAX_DOWNLOAD_BYTES = 1 << 30
_TIMEOUT_SECONDS = 30


@contextmanager
def opened(url: str, timeout: float = _TIMEOUT_SECONDS) -> Iterator[HTTPResponse]:
    try:
        parts = urlsplit(url)
        user, _, host = parts.netloc.rpartition("@")
        request = Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": "lookonce"})
        if user:  # and not to wherever a redirection leads
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(unquote(user).encode()).decode()}"
            )
        with urlopen(request, timeout=timeout) as response:
            yield response
    except (OSError, HTTPException, ValueError) as error:
        # The errors of a malformed address quote parts of it, which may be a password's.
        malformed = isinstance(error, ValueError | InvalidURL)
        cause = "the address is not valid" if malformed else getattr(error, "reason", error)
        raise DataError(f"Cannot download {url} ({cause}).") from None


def download_into(file: IO[bytes], url: str, label: str | None = None) -> None:
    """The whole body or an error, never a part. With a label, a progress bar shows."""
    with opened(url) as response:
        expected = int(response.headers.get("Content-Length", 0))
        with progress(label or "", expected or None, visible=label is not None) as update:
            while chunk := response.read(1 << 18):
                file.write(chunk)
                if max(file.tell(), expected) > MAX_DOWNLOAD_BYTES:
                    raise HTTPException("it is larger than the limit of 1 GiB")
                update(file.tell())
        if file.tell() < expected:
            raise HTTPException(f"the connection ended after {file.tell():,} of {expected:,} bytes")


def download(url: str, label: str | None = None) -> bytes:
    download_into(body := io.BytesIO(), url, label)
    return body.getvalue()
