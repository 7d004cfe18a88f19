import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from made_videos import UNEVEN, times_in
from support import SIGKILL, numbered_frame, python, write_video

from lookonce.media import recording
from lookonce.media.loaded import FrameInfo


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("extra", [True, False])
def test_a_saved_video_keeps_time(tiny, monkeypatch, extra, stride):
    monkeypatch.setattr(recording, "find_spec", lambda name: extra)
    tiny(write_video("uneven.mp4", UNEVEN), save=True, vid_stride=stride)
    times, duration, codec = times_in("runs/detect/predict/uneven.mp4")
    assert UNEVEN[::stride][-1] < duration < UNEVEN[-1] + 0.12 * stride
    assert codec == ("h264" if extra else "mpeg4")
    if extra:
        np.testing.assert_allclose(times, UNEVEN[::stride], atol=1e-3)


def test_an_odd_size_and_its_colours_survive(tiny):
    write_video("odd.avi", UNEVEN[:3], "ffv1", lambda number: np.full((33, 51, 3), (200, 90, 30), np.uint8))
    tiny("odd.avi", save=True, conf=1)
    picture = cv2.VideoCapture("runs/detect/predict/odd.mp4").read()[1]
    np.testing.assert_allclose(picture, np.full((34, 52, 3), (200, 90, 30)), atol=4)


def test_saving_beside_a_video_never_replaces_it(tiny):
    before = write_video("a.mp4", UNEVEN).read_bytes()
    tiny("a.mp4", save=True, project=".", name=".", exist_ok=True)
    assert Path("a.mp4").read_bytes() == before
    assert len(times_in("a-2.mp4")[0]) == 20


COMMAND = "import sys; from lookonce.cli.main import main; sys.exit(main(['predict', *sys.argv[1:]]))"

LOOP = """
import sys, time
from lookonce import YOLO
results = YOLO(sys.argv[1][6:])(sys.argv[2][7:], stream=True, save=True)
for result in results:
    time.sleep(0.002)
"""


@pytest.mark.parametrize(
    ("code", "number"),
    [(COMMAND, signal.SIGINT), (COMMAND, signal.SIGTERM), (COMMAND, SIGKILL), (LOOP, signal.SIGINT)],
)
@pytest.mark.linux
def test_a_saved_video_plays_after_a_signal(tiny_weights, shared, code, number):
    arguments = [f"model={tiny_weights}", f"source={shared}/videos/one-by-one-person-detection.mp4", "max_det=1"]
    with subprocess.Popen([sys.executable, "-u", "-c", code, *arguments], stdout=subprocess.PIPE) as process:
        for _ in range(70):
            process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=30)
    times, duration, _ = times_in(next(Path("runs").rglob("*.mp4")))
    assert (40 if number == SIGKILL else 69) <= len(times) < 1000
    assert duration == pytest.approx(len(times) / 10, abs=0.11)


def test_a_frames_labels_do_not_replace_an_images(tiny):
    write_video("a.mp4", UNEVEN[:2])
    cv2.imwrite("a_1.jpg", numbered_frame(5))
    for name, sources in (("one", ["a.mp4", "a_1.jpg"]), ("other", ["a_1.jpg", "a.mp4"])):
        tiny(sources, save_txt=True, name=name)
        assert len(list(Path("runs/detect", name, "labels").iterdir())) == 3


def test_a_long_outage_is_shortened_in_the_recording():
    frame_infos = [FrameInfo(1, seconds, 0.04, dropped=0) for seconds in (5, 6, 90_000, 90_001)]
    file = recording.Recording(Path("live.mp4"), (64, 96), frame_infos[0])
    for frame_info in frame_infos:
        file.add(numbered_frame(0), frame_info)
    file.close()
    np.testing.assert_allclose(times_in("live.mp4")[0], [0, 1, 61, 62], atol=1e-3)


def test_a_frame_of_another_size_is_saved_between_bars():
    file = recording.Recording(Path("a.mp4"), (64, 96), FrameInfo(1, 0, 0.04))
    file.add(np.full((128, 64, 3), 255, np.uint8), FrameInfo(1, 0, 0.04))
    file.close()
    assert np.flatnonzero(cv2.VideoCapture("a.mp4").read()[1][32, :, 0] > 127).tolist() == list(range(32, 64))


ON_A_FULL_DISK = """
import resource, sys
from lookonce.cli.main import main
from lookonce.media import recording
recording.find_spec = lambda name: sys.argv[2] == "True"
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
sys.exit(main(["track", "source=a.mp4", "verbose=False", "line=0,9,90,9", "save_mot", *sys.argv[3:]]))
"""


@pytest.mark.parametrize(
    ("extra", "options", "is_only_the_end"),
    [(True, "max_det=1", False), (False, "max_det=1", True), (True, "save=False", False)],
)
@pytest.mark.linux
def test_on_a_full_disk_unfinished_files_are_named_partial(tiny_weights, extra, options, is_only_the_end):
    noise = np.random.default_rng(0).integers(0, 256, (60, 64, 96, 3), np.uint8)
    write_video("a.mp4", np.arange(60) / 25, picture=noise.__getitem__)
    arguments, limit = [extra, f"model={tiny_weights}", options], 8000
    if is_only_the_end:
        python(ON_A_FULL_DISK, 10**9, *arguments, "name=whole")
        limit = Path("runs/detect/whole/a.mp4").stat().st_size - 100
    run = python(ON_A_FULL_DISK, limit, *arguments)
    assert (run.returncode, "Traceback" in run.stderr, "Error: Cannot write" in run.stderr) == (1, False, True)
    names = {file.name for file in Path("runs/detect/track").iterdir()}
    records = {"a.mot.txt", "a.counts.csv", "a.crossings.csv", "a.events.csv"}
    expected = records if is_only_the_end else {f"{name}.partial" for name in records}
    assert names == expected | (set() if options == "save=False" else {"a.mp4.partial"})
