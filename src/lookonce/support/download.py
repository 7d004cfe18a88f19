"""The only place that opens a connection, and only to an address that the user asked for."""

from http.client import HTTPException
from urllib.request import Request, urlopen

from lookonce.errors import DataError
from lookonce.support.console import progress

MAX_DOWNLOAD_BYTES = 1 << 30
_TIMEOUT_SECONDS = 30


def download(url: str, label: str | None = None) -> bytes:
    """The whole body or an error, never a part. With a label, a progress bar shows."""
    body = bytearray()
    try:
        with urlopen(Request(url, headers={"User-Agent": "lookonce"}), timeout=_TIMEOUT_SECONDS) as response:
            expected = int(response.headers.get("Content-Length", 0))
            with progress(label or "", expected or None, visible=label is not None) as update:
                while chunk := response.read(1 << 18):
                    body += chunk
                    if max(len(body), expected) > MAX_DOWNLOAD_BYTES:
                        raise ValueError("it is larger than the limit of 1 GiB")
                    update(len(body))
        if len(body) < expected:
            raise ValueError(f"the connection ended after {len(body):,} of {expected:,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        raise DataError(f"Cannot download {url}: {getattr(error, 'reason', error)}.") from error
    return bytes(body)
