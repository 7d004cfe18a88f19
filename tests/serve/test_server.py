import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import httpx
import numpy as np
import pytest
from served import HOLDING, served

from lookonce.cli.main import main

IMAGE = cv2.imencode(".jpg", np.zeros((40, 60, 3), np.uint8))[1].tobytes()


def sent(client, body, length):
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)
    connection.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (length, body))
    return connection


def wait_until_accepted(client, count):
    deadline = time.monotonic() + 30
    while f"lookonce_accepted_requests {count}.0" not in client.get("/metrics").text:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.linux
def test_a_full_queue_answers_503_and_sigterm_finishes_what_was_accepted(tiny_weights):
    with served(tiny_weights, "queue=2", "threads=1", before=HOLDING) as client, ThreadPoolExecutor(3) as pool:
        Path("hold").touch()
        accepted = [pool.submit(client.post, "/predict", content=IMAGE) for _ in range(3)]
        wait_until_accepted(client, 3)
        refused = client.post("/predict", content=IMAGE)
        assert (refused.status_code, refused.headers["retry-after"], client.get("/health").status_code) == (
            503,
            "1",
            200,
        )
        client.process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            client.process.wait(0.5)
        Path("hold").unlink()
        assert [answer.result().status_code for answer in accepted] == [200] * 3
        assert client.process.wait(30) == 0


def test_slow_and_abandoned_uploads_hold_nothing(tiny_weights):
    with served(tiny_weights, "queue=2", "threads=1", before=HOLDING) as client:
        slow = [sent(client, IMAGE[:9], len(IMAGE)) for _ in range(9)]
        assert client.post("/predict", content=IMAGE).status_code == 200
        slow.pop().close()
        for connection in slow:
            with connection:
                assert b" 408 " in connection.recv(99)
        with sent(client, b"", 10**12) as connection:
            assert b" 413 " in connection.recv(99)

        Path("hold").touch()
        Path("ran").unlink()
        with sent(client, IMAGE, len(IMAGE)) as first:
            wait_until_accepted(client, 1)
            with sent(client, IMAGE, len(IMAGE)):
                wait_until_accepted(client, 2)
            wait_until_accepted(client, 1)
            Path("hold").unlink()
            assert b" 200 " in first.recv(99)
        client.post("/predict", content=IMAGE)
        assert Path("ran").read_text() == ".."


def test_a_key_guards_all_but_the_health_the_page_and_the_description(tiny_weights):
    with served(tiny_weights, environment={"LOOKONCE_KEY": "sesame"}) as client:
        for key, status in ((None, 401), ("sesam", 401), ("sesame", 200)):
            headers = {"Authorization": f"Bearer {key}", "Host": "example.com"} if key else {}
            answers = [client.post("/predict", content=IMAGE, headers=headers), client.get("/metrics", headers=headers)]
            for route in ("detection", "custom/list"):
                answers.append(client.post(f"/v1/vision/{route}", data={"api_key": key or ""}, files={"image": IMAGE}))
            assert [answer.status_code for answer in answers] == [status] * 4
        opened = [client.get(path) for path in ("/health", "/", "/openapi.json")]
        assert all(answer.is_success and "sesame" not in answer.text for answer in opened)
        assert "sesame" not in client.printed


@pytest.mark.linux
def test_beyond_loopback_it_makes_a_key_and_it_never_connects(tiny_weights):
    if subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs network namespaces")
    code = f"""
import subprocess
from served import served
subprocess.run("ip link set lo up".split(), check=True)
tracer = "strace -D -f --seccomp-bpf -o trace -e trace=connect".split()
with served({str(tiny_weights)!r}, "host=0.0.0.0", "verbose=False", prefix=tracer) as client:
    key = client.printed.splitlines()[0].split()[-1]
    for headers in ({{}}, {{"Authorization": "Bearer " + key}}):
        print(len(key), client.post("/predict", content={IMAGE!r}, headers=headers).status_code)
"""
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[1] / "helpers")}
    finished = subprocess.run(
        ["unshare", "-rn", sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    assert finished.stdout.split() == ["32", "401", "32", "200"], finished.stderr
    assert "AF_INET" not in Path("trace").read_text()


def test_wrong_starts_end_with_their_cause(tiny_weights, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", f"model={tiny_weights}", f"port={taken.getsockname()[1]}"]) == 1
    assert "Cannot listen on 127.0.0.1, port" in capsys.readouterr().err
    for wrong in ("classes=cat", "save=True", "motion=True", "key=a b", "key="):
        assert main(["serve", f"model={tiny_weights}", "port=0", wrong]) == 2


def test_a_thread_serves_after_the_main_thread_has_ended(tiny_weights):
    code = """
import sys, threading
from lookonce import YOLO
def serve():
    threading.main_thread().join()
    YOLO(sys.argv[1]).serve(port=0)
threading.Thread(target=serve).start()
"""
    with subprocess.Popen(
        [sys.executable, "-u", "-c", code, tiny_weights], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert "detections" in httpx.post(f"{address}/predict", content=IMAGE, trust_env=False, timeout=60).json()
        finally:
            server.kill()
