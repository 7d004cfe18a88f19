import pickle
import signal
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import number_in, numbered_frame, python, serving, write_video

from lookonce import LookonceError
from lookonce.cli.main import main
from lookonce.media import recording
from lookonce.media.loaded import FrameInfo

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
    frame_infos = [FrameInfo(1, seconds, 0.04, dropped=0) for seconds in (5, 6, 90_000, 90_001)]
    file = recording.Recording(Path("live.mp4"), (64, 96), frame_infos[0])
    for frame_info in frame_infos:
        file.add(numbered_frame(0), frame_info)
    file.close()
    np.testing.assert_allclose(times_in("live.mp4")[0], [0, 1, 61, 62], atol=1e-3)


SHAPES = [(64, 96), (192, 128), (64, 96)]


def changing_video(name, codec):
    """Twelve frames of noise at each of `SHAPES`, each size from an encoder of its own."""
    random, colours = np.random.default_rng(0), "yuvj420p" if codec == "mjpeg" else "yuv420p"
    with av.open(name, "w") as file:
        stream = file.add_stream(codec, 25, height=SHAPES[0][0], width=SHAPES[0][1], pix_fmt=colours)
        for part, shape in enumerate(SHAPES):
            encoder = av.CodecContext.create(codec, "w")
            encoder.height, encoder.width = shape
            encoder.pix_fmt, encoder.time_base, encoder.gop_size = colours, Fraction(1, 25), 7
            frames = [av.VideoFrame.from_ndarray(random.integers(0, 256, shape, np.uint8), "gray") for _ in range(12)]
            for number, frame in enumerate(frames):
                frame.pts = 12 * part + number
            for frame in [*frames, None]:
                for packet in encoder.encode(frame):
                    packet.stream, packet.time_base = stream, encoder.time_base
                    file.mux(packet)
    return name


def assert_frames_are_the_decoders(results, name):
    with av.open(name) as file:
        frames = [frame.to_ndarray(format="bgr24") for frame in file.decode(video=0)]
    assert [result.orig_shape for result in results] == [shape for shape in SHAPES for _ in range(12)]
    for index in (*range(36), 20, 3, 13):
        np.testing.assert_allclose(results[index].orig_img, frames[index], atol=3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "libx264"), ("a.mp4", "libx264"), ("a.avi", "libx264"), ("a.webm", "libvpx"), ("a.avi", "mjpeg")],
)
def test_frames_keep_their_own_size_and_pixels(tiny, name, codec):
    assert_frames_are_the_decoders(tiny(changing_video(name, codec), max_det=1), name)


def test_joined_recordings_keep_their_sizes_without_pyav(tiny, monkeypatch):
    parts = (
        write_video("part.ts", np.arange(12) / 25, picture=lambda n, s=shape: cv2.resize(numbered_frame(n), s[::-1]))
        for shape in SHAPES
    )
    Path("joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    monkeypatch.setitem(sys.modules, "av", None)
    assert_frames_are_the_decoders(tiny("joined.ts", max_det=1), "joined.ts")


def test_a_frame_of_another_size_is_saved_between_bars():
    file = recording.Recording(Path("a.mp4"), (64, 96), FrameInfo(1, 0, 0.04))
    file.add(np.full((128, 64, 3), 255, np.uint8), FrameInfo(1, 0, 0.04))
    file.close()
    assert np.flatnonzero(cv2.VideoCapture("a.mp4").read()[1][32, :, 0] > 127).tolist() == list(range(32, 64))


def write_images(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(name, numbered_frame(0))


def paths_of(results):
    return [str(Path(result.path).relative_to(Path.cwd())) for result in results]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("in", ["in/1.jpg", "in/2.jpg", "in/10.jpg", "in/a9.jpg", "in/a010.jpg"]),
        ("in/**/*.jpg", ["in/2/9.jpg", "in/2/10.jpg", "in/10/1.jpg"]),
        ("in", ["in/1700000000.25.jpg", "in/1700000000.5.jpg", "in/cam1.9.jpg", "in/cam1.10.jpg"]),
    ],
)
def test_numbered_files_come_in_the_order_of_their_numbers(tiny, source, names):
    write_images(*names)
    assert paths_of(tiny.track(source, max_det=1)) == names


@pytest.mark.parametrize("pattern", ["in/**/*.jpg", "in/**", "in/**/**/*.jpg"])
def test_a_pattern_follows_links_but_gives_each_file_once(tiny, pattern):
    write_images("in/a.jpg", "in/day/b.jpg", "in/.hidden/c.jpg", "elsewhere/d.jpg", "outside.jpg")
    for link, target in {"in/day/top": "../..", "in/alias": "day", "in/more": "../elsewhere"}.items():
        Path(link).symlink_to(target)
    assert paths_of(tiny(pattern, max_det=1)) == ["in/a.jpg", "in/day/b.jpg", "in/more/d.jpg"]


def test_links_that_loop_do_not_stop_a_folder_or_a_pattern(tiny):
    write_images("in/a.jpg")
    for link, target in {"in/self.jpg": "self.jpg", "in/one": ".", "in/two": "."}.items():
        Path(link).symlink_to(target)
    for source in ("in", "in/**/*.jpg"):
        assert paths_of(tiny(source, max_det=1)) == ["in/a.jpg"]


@pytest.mark.parametrize("mode", ["predict", "track"])
@pytest.mark.parametrize("kind", ["array", "file"])
def test_an_iterator_may_reuse_its_buffer_and_no_result_waits_for_a_later_frame(tiny, mode, kind):
    buffer, taken = numbered_frame(0), []

    def camera():
        for number in range(8):
            taken.append(number)
            buffer[:] = numbered_frame(number)
            cv2.imwrite("latest.png", buffer)
            yield buffer if kind == "array" else "latest.png"

    results = getattr(tiny, mode)(camera(), stream=True, save=True, threads=2, max_det=1)
    results, taken_by_then = zip(*((result, len(taken)) for result in results), strict=True)
    assert taken_by_then == tuple(range(1, 9))
    assert [number_in(result.orig_img) for result in results] == list(range(8))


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
    records = {"a.mot.txt", "a.counts.csv", "a.crossings.csv"}
    expected = records if is_only_the_end else {f"{name}.partial" for name in records}
    assert names == expected | (set() if options == "save=False" else {"a.mp4.partial"})


def test_an_iterator_in_a_list_may_reuse_its_buffer(tiny):
    def camera():
        buffer = numbered_frame(0)
        for number in range(3):
            buffer[:] = numbered_frame(number)
            yield buffer

    assert [number_in(result.orig_img) for result in tiny([camera()], max_det=1)] == [0, 1, 2]
