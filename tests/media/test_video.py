import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from made_videos import UNEVEN, times_in
from support import number_in, python, serving, write_video

from lookonce import LookonceError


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


@pytest.mark.linux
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
