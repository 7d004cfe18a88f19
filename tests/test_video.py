import pickle
import signal
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import number_in, numbered_frame, python, serving, write_video

from lookonce import LookonceError
from lookonce.cli.main import main
from lookonce.media import recording
from lookonce.media.pictures import Moment

UNEVEN = np.cumsum([0, *[0.04] * 9, 0.52, *[0.12] * 9])


def times_in(path):
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        return [frame.time for frame in file.decode(stream)], file.duration / 1e6, stream.codec_context.name


def test_frames_carry_their_number_and_time(tiny):
    results = tiny(write_video("uneven.mp4", UNEVEN), vid_stride=3)
    assert [result.frame for result in results] == list(range(1, 21, 3))
    assert [number_in(result.orig_img) for result in results] == list(range(0, 20, 3))
    np.testing.assert_allclose([result.timestamp for result in results], UNEVEN[::3], atol=1e-3)


def test_a_frames_result_is_that_of_its_pixels(tiny):
    for result in tiny(write_video("a.mp4", UNEVEN[:5]), stream=True, precision="fp32", max_det=5):
        alone = tiny(result.orig_img, precision="fp32", max_det=5)[0]
        np.testing.assert_allclose(result.boxes.data, alone.boxes.data, atol=1e-3)


def test_a_phones_video_is_upright(tiny):
    data = bytearray(write_video("flat.mp4", UNEVEN[:3]).read_bytes())
    matrix = data.index(b"tkhd") + 44  # a quarter turn clockwise, as phones write it
    data[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    Path("phone.mp4").write_bytes(data)
    flat, turned = (tiny(name, save=True)[2] for name in ("flat.mp4", "phone.mp4"))
    np.testing.assert_array_equal(turned.orig_img, np.rot90(flat.orig_img, -1))
    assert cv2.VideoCapture("runs/detect/predict/phone.mp4").read()[1].shape == (96, 64, 3)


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


def test_a_folder_mixes_videos_and_images_and_loses_no_output(tiny, capsys):
    Path("in").mkdir()
    for name in ("a.mp4", "a.mkv"):
        write_video(f"in/{name}", UNEVEN[:2])
    cv2.imwrite("in/c.jpg", numbered_frame(0))
    Path("in/b.mp4").write_text("not a video")
    assert main(["predict", f"model={tiny.ckpt_path}", "source=in", "save_txt", "save_frames"]) == 1
    assert "b.mp4: it is not a video" in capsys.readouterr().err
    saved = {str(path.relative_to("runs/detect/predict")) for path in Path("runs").rglob("*.*")}
    frames = [f"{stem}{ending}" for stem in ("a", "a-2") for ending in (".mp4", "_frames/1.jpg", "_frames/2.jpg")]
    assert saved == {"c.jpg", *frames, *(f"labels/{stem}.txt" for stem in ("c", "a_1", "a_2", "a-2_1", "a-2_2"))}


def test_saving_beside_a_video_never_replaces_it(tiny):
    before = write_video("a.mp4", UNEVEN).read_bytes()
    tiny("a.mp4", save=True, project=".", name=".", exist_ok=True)
    assert Path("a.mp4").read_bytes() == before
    assert len(times_in("a-2.mp4")[0]) == 20


def test_results_read_their_frame_again_in_any_order_unless_the_file_has_changed(tiny):
    results = tiny(
        write_video("long.mp4", np.cumsum([0, *np.resize([0.02, 0.02, 0.08], 249)])), verbose=False, max_det=1
    )
    for index in (240, 3, 4, 4, 130, 129, 0, 249):
        assert number_in(results[index].orig_img) == index
    assert number_in(pickle.loads(pickle.dumps(results[77])).plot(boxes=False)) == 77
    write_video("long.mp4", UNEVEN)
    with pytest.raises(LookonceError, match=r"long\.mp4 has changed"):
        results[5].plot()


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_a_truncated_file_gives_its_frames_and_then_an_error(tiny, name):
    noise = np.random.default_rng(0).integers(0, 256, (60, 64, 96, 3), np.uint8)
    whole = write_video(name, np.arange(60) / 25, picture=noise.__getitem__).read_bytes()
    assert len(tiny(name, verbose=False)) == 60
    Path(name).write_bytes(whole[: len(whole) // 2])
    seen = []
    with pytest.raises(LookonceError, match=f"{name} is cut short"):
        seen.extend(tiny(name, stream=True, save=True, verbose=False))
    assert 20 < len(seen) == len(times_in("runs/detect/predict/cut.mp4")[0]) < 40
    with pytest.raises(LookonceError) as raised:
        tiny(name, verbose=False)
    assert len(raised.value.results) == len(seen)


def test_a_video_at_a_url_is_read_whole(tiny):
    with serving(write_video("a.mp4", UNEVEN).read_bytes()) as (address, _):
        results = tiny(f"{address}/clip.mp4".replace("://", "://me:secret@"))
    assert (len(results), results[0].path, number_in(results[7].orig_img)) == (20, f"{address}/clip.mp4", 7)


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
    [(COMMAND, signal.SIGINT), (COMMAND, signal.SIGTERM), (COMMAND, signal.SIGKILL), (LOOP, signal.SIGINT)],
)
def test_a_saved_video_plays_after_a_signal(tiny_weights, shared, code, number):
    arguments = [f"model={tiny_weights}", f"source={shared}/videos/one-by-one-person-detection.mp4", "max_det=1"]
    with subprocess.Popen([sys.executable, "-u", "-c", code, *arguments], stdout=subprocess.PIPE) as process:
        for _ in range(70):
            process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=30)
    times, duration, _ = times_in(next(Path("runs").rglob("*.mp4")))
    assert (40 if number == signal.SIGKILL else 69) <= len(times) < 1000
    assert duration == pytest.approx(len(times) / 10, abs=0.11)


def test_a_list_of_results_does_not_pin_the_frames(tiny_weights, shared):
    code = """
import sys
from lookonce import YOLO
results = YOLO(sys.argv[1]).track(sys.argv[2], vid_stride=int(sys.argv[3]), max_det=5, verbose=False)
for result in results[::3]:
    result.plot()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    few, many = (
        int(python(code, tiny_weights, shared / "videos/car-detection.mp4", stride).stdout) for stride in (10, 1)
    )
    assert many - few < 20_000  # kilobytes; the frames take 340,000


def test_a_frames_labels_do_not_replace_an_images(tiny):
    write_video("a.mp4", UNEVEN[:2])
    cv2.imwrite("a_1.jpg", numbered_frame(5))
    for name, sources in (("one", ["a.mp4", "a_1.jpg"]), ("other", ["a_1.jpg", "a.mp4"])):
        tiny(sources, save_txt=True, name=name)
        assert len(list(Path("runs/detect", name, "labels").iterdir())) == 3


def test_a_long_outage_is_shortened_in_the_recording():
    moments = [Moment(1, seconds, 0.04, dropped=0) for seconds in (5, 6, 90_000, 90_001)]
    file = recording.Recording(Path("live.mp4"), (64, 96), moments[0])
    for moment in moments:
        file.add(numbered_frame(0), moment)
    file.close()
    np.testing.assert_allclose(times_in("live.mp4")[0], [0, 1, 61, 62], atol=1e-3)
