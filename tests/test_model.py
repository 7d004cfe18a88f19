import shutil
from pathlib import Path

import pytest

from lookonce import YOLO, LookonceError

NEW_NAMES = ["ant", "bee", "cat", "dog"]


@pytest.fixture
def photos(shapes):
    return sorted((shapes.parent / "images/val").iterdir())


def files_here():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize("form", ["list", "reversed dict", "keys as text", "in place"])
def test_assigned_names_reach_results_and_files(tiny, photos, form):
    tiny(photos[0])
    backwards = dict(reversed(list(enumerate(NEW_NAMES))))
    if form == "in place":
        tiny.names.clear()
        tiny.names.update(backwards)
    else:
        as_text = {str(number): name for number, name in backwards.items()}
        tiny.names = {"list": NEW_NAMES, "reversed dict": backwards, "keys as text": as_text}[form]
    expected = dict(enumerate(NEW_NAMES))
    assert tiny.names == YOLO(tiny.save("renamed.pt")).names == expected
    result = tiny(photos[0], conf={"default": 1, "cat": 0.01})[0]
    assert result.names == expected
    assert {row["name"] for row in result.summary()} == {"cat"}


def test_assigned_names_reach_val_and_exports(tiny_weights, shapes):
    model = YOLO(shutil.copy(tiny_weights, "."))
    names, options = dict(model.names), {"data": shapes, "plots": False}
    model.names = {3: "dog", 2: "cat", 1: "bee", 0: "ant"}
    exported = YOLO(model.export())
    assert exported.names == dict(enumerate(NEW_NAMES))
    exported.names = names
    assert exported.val(**options).box.map == pytest.approx(YOLO(tiny_weights).val(**options).box.map, abs=0.01)


def test_names_that_do_not_fit_are_refused(tiny, photos):
    for names, message in [
        (["ant"], "1 entries, but the model has 4 classes"),
        (dict(enumerate(NEW_NAMES, 1)), "no class 0"),
        ("abcd", "not a str"),
    ]:
        with pytest.raises(LookonceError, match=message):
            tiny.names = names
    assert tiny.names[0] == "circle"
    tiny.names[4] = "fifth"
    for use in (lambda: tiny(photos[0]), lambda: tiny.save("wrong.pt"), tiny.export):
        with pytest.raises(LookonceError, match="5 entries, but the model has 4 classes"):
            use()


def test_names_with_dots_stay_apart(tiny):
    for name in ("m.v1", "m.v2", "m.v3.pt"):
        YOLO(tiny.save(name)).export()
    assert files_here() == [f"m.v{number}.{suffix}" for number in (1, 2, 3) for suffix in ("onnx", "safetensors")]


def test_saving_refuses_a_name_that_would_load_other_weights(tiny):
    Path("m.pt").write_bytes(b"earlier weights")
    with pytest.raises(LookonceError, match=r"Save them as m\.safetensors"):
        tiny.save("m.pt")
