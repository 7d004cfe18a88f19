"""The error that ends a request with a status other than 200."""

from http import HTTPStatus


class Refusal(Exception):
    """Its message goes to the client, and says the cause and the remedy."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def busy() -> Refusal:
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The server is busy. Try again in a moment.")
