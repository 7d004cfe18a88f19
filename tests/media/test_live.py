"""Live sources, against servers on loopback."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import number_in, numbered_frame, write_video

from lookonce import LookonceError
from lookonce.addresses import without_secrets
from lookonce.cli.main import main
from lookonce.media import cameras, live
from lookonce.prediction import stream

SECRET = "hunter2"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def motion_jpeg(frames=10**9, tls=None):
    """A camera that sends numbered frames, and falls silent after so many."""
    closed = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for number in range(frames):
                    body = cv2.imencode(".jpg", numbered_frame(number))[1].tobytes()
                    self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(body))
                    self.wfile.write(body + b"\r\n")
                    if closed.wait(0.01):
                        return
                closed.wait()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://admin:{SECRET}@127.0.0.1:{server.server_port}/video"
        finally:
            closed.set()
            server.shutdown()


def slowly(results, amount):
    for result in islice(results, amount):
        yield result
        time.sleep(0.05)


def test_the_newest_frame_is_given_and_the_others_are_counted(tiny):
    with motion_jpeg() as address:
        results = list(slowly(tiny(address, stream=True, max_det=1), 10))
    assert [number_in(result.orig_img) + 1 for result in results] == [result.frame for result in results]
    assert results[-1].dropped == results[-1].frame - 10 > 5


@pytest.mark.linux
def test_an_https_stream_is_verified(monkeypatch):
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*"openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert".split(), *names], check=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert", "key")
    with motion_jpeg(tls=tls) as address:
        address = address.replace("127.0.0.1", "localhost")
        with pytest.raises(ConnectionError):
            next(cameras.connect(address))
        monkeypatch.setenv("SSL_CERT_FILE", "cert")
        assert number_in(next(cameras.connect(address))[0]()) == 0


def test_on_macos_a_webcam_is_first_opened_in_the_callers_thread(monkeypatch):
    threads, capture = [], cv2.VideoCapture
    monkeypatch.setattr(cameras.sys, "platform", "darwin")
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: threads.append(threading.current_thread()) or capture())
    live.LiveSources(["0"], 1, False)
    assert threads == [threading.current_thread()]


def test_a_buffer_keeps_every_frame_up_to_its_limit(tiny, monkeypatch, capsys):
    with motion_jpeg(frames=60) as address:
        results = slowly(tiny(address, stream=True, stream_buffer=True, vid_stride=2, max_det=1), 10)
        assert [(result.frame, result.dropped) for result in results] == [(frame, 0) for frame in range(1, 20, 2)]
        monkeypatch.setattr(live, "BUFFERED_FRAMES", 3)
        assert list(slowly(tiny(address, stream=True, stream_buffer=True, max_det=1), 3))[-1].dropped
    assert "which is the limit" in capsys.readouterr().err


def test_dead_and_silent_streams_do_not_stall_the_others_and_no_password_shows(tiny, capfd, caplog):
    dead = f"rtsp://admin:{SECRET}@127.0.0.1:{free_port()}/a?password={SECRET}"
    with motion_jpeg() as healthy, motion_jpeg(frames=12) as silent:
        Path("all.streams").write_text("\n".join([dead, silent, healthy, healthy]))
        results = tiny.track("all.streams", stream=True, save=True, save_mot=True, save_txt=True, max_det=1)
        paths = []
        for result in islice(results, 1000):  # Windows takes seconds to tell that a port is closed
            paths.append(result.path)
            if len(paths) >= 100 and "No frames from rtsp://" in caplog.text:
                break
        results.close()
    assert set(paths[-20:]) == {without_secrets(healthy), f"{without_secrets(healthy)} (2)"}
    videos = sorted(Path("runs").rglob("*.mp4"))
    assert all(video.name.startswith("127.0.0.1_") for video in videos)
    assert sum(len(list(av.open(str(video)).decode())) for video in videos) == len(paths)
    shown = "".join([*capfd.readouterr(), *paths, *map(str, Path().rglob("*"))])
    assert "No frames from rtsp://127.0.0.1" in shown
    assert SECRET not in shown


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://me:{0}@127.0.0.1:{1}/a",
        "http://me:{0}@127.0.0.1:{1}/a.jpg",
        "http://me:{0}/x#@127.0.0.1:{1}/a.jpg",
        "ftp://me:{0}@127.0.0.1/a",
    ],
)
def test_an_address_that_never_answers_is_an_error_without_its_password(tiny, address, capfd):
    address = address.format(SECRET, free_port())
    with pytest.raises(LookonceError, match=r"127\.0\.0\.1") as raised:
        tiny(address)
    assert main(["predict", f"model={tiny.ckpt_path}", address]) == 2
    assert SECRET not in "".join([*traceback.format_exception(raised.value), *capfd.readouterr()])


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://a:p@s/s#w@host:554/x", "rtsp://host:554/x"),
        ("rtsp://a:123/x y@host/x", "rtsp://host/x"),
        ("rtsp://host/user=admin&password=x1&channel=1", "rtsp://host/user=admin&password=***&channel=1"),
        ("http://host/cgi?usr=a&pwd=x1", "http://host/cgi?usr=a&pwd=***"),
        ("http://host:81/cgi?password=a@b", "http://host:81/cgi?password=***"),
        ("https://host/photos/a@2x.png", "https://host/photos/a@2x.png"),
    ],
)
def test_secrets_leave_an_address(address, shown):
    assert without_secrets(address) == shown


@pytest.mark.parametrize("address", [f"rtsp:/me:{SECRET}@127.0.0.1/a", f"me:{SECRET}@127.0.0.1/a"])
def test_a_mistyped_address_is_not_quoted(tiny, address):
    with pytest.raises(LookonceError, match="no address either") as raised:
        tiny(address)
    assert SECRET not in str(raised.value)


def test_hls_comes_at_its_own_pace_and_a_finished_playlist_is_refused(tiny):
    write_video("a.ts", np.arange(25) / 25)
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n"
    Path("live.m3u8").write_text(playlist)
    Path("done.m3u8").write_text(f"{playlist}#EXT-X-ENDLIST\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        first, *_, last = islice(tiny(f"{address}/live.m3u8", stream=True, stream_buffer=True, max_det=1), 12)
        assert last.timestamp - first.timestamp > 0.3
        with pytest.raises(LookonceError, match="finished recording"):
            tiny(f"{address}/done.m3u8")
        with pytest.raises(LookonceError, match="Cannot download"):
            tiny(f"{address}/gone")
        server.shutdown()


def test_a_webcam_without_stream_keeps_only_the_latest(tiny, monkeypatch, capsys):
    class Camera:
        def __init__(self, number):
            self.numbers = count()

        def read(self):
            time.sleep(0.002)
            return True, numbered_frame(next(self.numbers) % 256)

        isOpened = get = release = lambda *arguments: 30

    def line(self, done, result):
        if done == 50:
            raise KeyboardInterrupt

    monkeypatch.setattr(cameras.cv2, "VideoCapture", Camera)
    monkeypatch.setattr(stream._Run, "_line", line)
    results = tiny(0, max_det=1)
    assert (len(results), results[-1].path, results[-1].frame - results[-1].dropped) == (32, "0", 49)
    assert "latest 32" in capsys.readouterr().err


PUBLISHER = """
import sys, time, av
from fractions import Fraction
from support import numbered_frame
while True:
    try:
        with av.open(sys.argv[1], "w", "rtsp", options={"rtsp_transport": "tcp"}) as file:
            stream = file.add_stream("libx264", 20, {"tune": "zerolatency", "g": "10"}, width=96, height=64)
            for tick in range(10**9):
                frame = av.VideoFrame.from_ndarray(numbered_frame(int(time.time() * 20) % 4096), "bgr24")
                frame.pts = tick
                file.mux(stream.encode(frame))
                time.sleep(0.05)
    except av.FFmpegError:
        time.sleep(0.05)
"""


@pytest.mark.linux
def test_rtsp_survives_three_restarts_and_a_slow_consumer_stays_current(tiny, capfd):
    """Each frame shows the time at which it was made."""
    if not shutil.which("mediamtx"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs MediaMTX")
    port, off = free_port(), "\n".join(f"{kind}: false" for kind in ("rtmp", "hls", "webrtc", "srt"))
    users = f"authInternalUsers: [{{user: me, pass: {SECRET}, permissions: [{{action: publish}}, {{action: read}}]}}]"
    settings = f"logLevel: error\nrtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{off}\n{users}\npaths: {{a: }}"
    Path("mediamtx.yml").write_text(settings)
    address, lags = f"rtsp://me:{SECRET}@127.0.0.1:{port}/a", []
    processes = [
        subprocess.Popen([sys.executable, "-c", PUBLISHER, address], cwd=Path(__file__).parents[1] / "helpers")
    ]
    try:
        processes.append(subprocess.Popen(["mediamtx"]))
        for _ in range(200):  # until it is published
            with suppress(LookonceError):
                next(results := tiny(address, stream=True, max_det=1))
                break
            time.sleep(0.1)
        for restart in range(4):
            for result in islice(results, 5):
                lags.append((time.time() * 20 - number_in(result.orig_img)) % 4096 / 20)
                time.sleep(0.4)
            if restart < 3:
                processes[-1].kill()
                time.sleep(0.7)
                processes.append(subprocess.Popen(["mediamtx"]))
        results.close()
    finally:
        for process in processes:
            process.kill()
            process.wait()
    shown = "".join(capfd.readouterr())
    print(f"lags: {np.round(lags, 2)}")
    assert shown.count("is back") == 3
    assert SECRET not in shown
    assert max(lags) < 1
