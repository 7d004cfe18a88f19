"""Starts the server: takes the port, warms the model up, and only then listens."""

import os
import secrets
import signal
import socket
from contextlib import closing
from dataclasses import replace

import uvicorn

from lookonce.engines.selection import Engines
from lookonce.errors import LookonceError
from lookonce.options.serve import KEY_VARIABLE, ServeOptions
from lookonce.serve.access import is_loopback
from lookonce.serve.app import make_app
from lookonce.serve.uploads import UPLOAD_SECONDS
from lookonce.serve.workers import Workers
from lookonce.support.console import print_result
from lookonce.support.threads import on_sigterm


def serve(engines: Engines, model_name: str, options: ServeOptions) -> None:
    """Answer requests until SIGTERM or Ctrl-C, and then finish those that were accepted."""
    with _bound(options.host, options.port) as listener, closing(Workers(engines, options)) as workers:
        address, port = listener.getsockname()[:2]
        given_key = options.key or os.environ.get(KEY_VARIABLE) or None
        options = replace(options, key=given_key or (None if is_loopback(address) else secrets.token_hex(16)))
        workers.warm_up()
        configuration = uvicorn.Config(
            make_app(workers, options, engines.model.task, model_name),
            http="h11",  # which, unlike httptools, limits the size of headers
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than load balancers keep an idle connection
            timeout_graceful_shutdown=round(2 * UPLOAD_SECONDS),
        )
        server = uvicorn.Server(configuration)
        with on_sigterm(lambda: server.handle_exit(signal.SIGTERM, None)):
            listener.listen()
            if options.key != given_key:
                print_result(f"Other machines can reach this server, so requests need a key. It is {options.key}")
            print_result(f"Serving {model_name} at http://{f'[{address}]' if ':' in address else address}:{port}")
            server.run([listener])


def _bound(host: str, port: int) -> socket.socket:
    listener = None
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":  # so that a restart need not wait. On Windows it would share a port that is in use
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        cause = getattr(error, "strerror", None) or error
        raise LookonceError(f"Cannot listen on {host}, port {port}: {cause}. Give another host= or port=.") from None
    return listener
