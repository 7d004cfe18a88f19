"""`serve`: a model behind HTTP. It needs the `serve` extra."""

from importlib.util import find_spec

from lookonce.errors import LookonceError

if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart", "prometheus_client"))):
    raise LookonceError(
        "serve needs lookonce's 'serve' extra. Install that, or run: "
        "pip install fastapi uvicorn python-multipart prometheus-client"
    )
