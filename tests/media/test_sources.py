from pathlib import Path

import cv2
import pytest
from made_videos import UNEVEN
from support import number_in, numbered_frame, write_video

from lookonce.cli.main import main


def test_a_folder_mixes_videos_and_images_and_loses_no_output(tiny, capsys):
    Path("in").mkdir()
    for name in ("a.mp4", "a.mkv"):
        write_video(f"in/{name}", UNEVEN[:2])
    cv2.imwrite("in/c.jpg", numbered_frame(0))
    Path("in/b.mp4").write_text("not a video")
    assert main(["predict", f"model={tiny.ckpt_path}", "source=in", "save_txt", "save_frames"]) == 1
    assert "b.mp4: it is not a video" in capsys.readouterr().err
    saved = {path.relative_to("runs/detect/predict").as_posix() for path in Path("runs").rglob("*.*")}
    frames = [f"{stem}{ending}" for stem in ("a", "a-2") for ending in (".mp4", "_frames/1.jpg", "_frames/2.jpg")]
    assert saved == {"c.jpg", *frames, *(f"labels/{stem}.txt" for stem in ("c", "a_1", "a_2", "a-2_1", "a-2_2"))}


def write_images(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(name, numbered_frame(0))


def paths_of(results):
    return [Path(result.path).relative_to(Path.cwd()).as_posix() for result in results]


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
@pytest.mark.linux
def test_a_pattern_follows_links_but_gives_each_file_once(tiny, pattern):
    write_images("in/a.jpg", "in/day/b.jpg", "in/.hidden/c.jpg", "elsewhere/d.jpg", "outside.jpg")
    for link, target in {"in/day/top": "../..", "in/alias": "day", "in/more": "../elsewhere"}.items():
        Path(link).symlink_to(target)
    assert paths_of(tiny(pattern, max_det=1)) == ["in/a.jpg", "in/day/b.jpg", "in/more/d.jpg"]


@pytest.mark.linux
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


def test_an_iterator_in_a_list_may_reuse_its_buffer(tiny):
    def camera():
        buffer = numbered_frame(0)
        for number in range(3):
            buffer[:] = numbered_frame(number)
            yield buffer

    assert [number_in(result.orig_img) for result in tiny([camera()], max_det=1)] == [0, 1, 2]
