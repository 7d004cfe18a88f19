"""What the server tells Prometheus."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Measured:
    """Middleware that counts and times requests by their route, so that no client can add labels."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, accepted: Callable[[], int]) -> None:
        self._app = app
        self._requests = Counter("lookonce_requests", "Answered requests", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "lookonce_request_seconds",
            "From a request's headers to its answer",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        Gauge("lookonce_accepted_requests", "Requests that wait or run", registry=registry).set_function(accepted)
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def measure_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._requests.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, measure_and_send)
