"""A real `lookonce serve` process on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager

import httpx

# Makes every prediction wait while a file named `hold` exists, and note itself in `ran`.
HOLDING = """
import os, time
from lookonce.serve import uploads, workers
uploads.UPLOAD_SECONDS, result = 1.0, workers.Workers._result
def held(*arguments, **options):
    while os.path.exists("hold"): time.sleep(0.01)
    with open("ran", "a") as file: file.write(".")
    return result(*arguments, **options)
workers.Workers._result = held
"""


@contextmanager
def served(model, *options, before="", environment=None, prefix=()):
    """Yields a client, which has the `process` and what it has `printed`."""
    code = f"{before}\nimport sys\nfrom lookonce.cli.main import main\nsys.exit(main())"
    command = [*prefix, sys.executable, "-c", code, "serve", f"model={model}", "port=0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | (environment or {}), **pipes) as process:
        try:
            printed = ""
            while "Serving" not in printed:
                printed += (line := process.stdout.readline())
                assert line, process.stderr.read()
            port = printed.rpartition(":")[2].strip()
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                client.process, client.printed = process, printed
                yield client
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
