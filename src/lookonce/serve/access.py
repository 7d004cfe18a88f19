"""Who may use the server."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from lookonce.serve.refusal import Refusal


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def check_access(key: str | None, headers: Mapping[str, str], in_form: str = "") -> None:
    """Raise unless the request has the key or, where there is none, is addressed to this machine itself."""
    if key is None:
        # A web page can lead a browser to loopback under a name of its own, and a proxy leads others there.
        with suppress(ValueError):
            if is_loopback(urlsplit(f"//{headers.get('host', 'localhost')}").hostname or ""):
                return
        message = "Without a key, this server answers only as localhost. To use another name, start it with key=."
        raise Refusal(HTTPStatus.FORBIDDEN, message)
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = (token.strip() if scheme.lower() == "bearer" else "", in_form)
    if not any(secrets.compare_digest(own.encode(errors="replace"), key.encode()) for own in offered):
        raise Refusal(HTTPStatus.UNAUTHORIZED, "The key is missing or wrong. Send it as 'Authorization: Bearer KEY'.")
