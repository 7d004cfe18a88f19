"""The rows of YOLO label files."""

import pytest
from made_datasets import ROWS, SETTINGS, assert_clean, lay_out, read, write

from lookonce import LookonceError


@pytest.mark.parametrize(
    "rows",
    [
        "\ufeff" + ROWS,
        ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        ROWS.replace(" ", "\t"),
        "\n \n" + ROWS.replace("\n", "  \n\n"),
        ROWS.strip(),
        ROWS.replace(".", ","),
        ROWS.replace("0 0.5 ", "0.0 5e-1 "),
        ROWS + ROWS,
        "0 0.375 0.5 0.5 0.25 0.625 0.5 0.5 0.75\n1 0.875 0.25 0.25 0.5\n",
        "0 0.5 0.5 0.25 0.5\n1 0.75 0 1.0001 -0.0001 1 0.5\n",
        "0 0.5 0.5 0.25 0.5\n1 0.885 0.24 0.27 0.52\n",
        ROWS + "1 0.5 0.5 0 0.1\n",
    ],
)
def test_label_variants(rows):
    lay_out()
    write("set/labels/train/0.txt", rows)
    assert_clean()


def test_pose_row_is_never_a_polygon():
    lay_out(settings=SETTINGS + "kpt_shape: [2, 2]\n")
    write("set/labels/train/0.txt", ROWS.replace("\n", " 0.1 0.9 -1 -1\n"))
    assert_clean()
    keypoints = read().splits["train"][0].objects.keypoints
    assert (keypoints[0, 0].tolist(), keypoints[0, 1, 2]) == ([8, 36, 2], 0)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "class ids reach 2, but `names` has 2 classes"),
        ("0 40 20 10 10", "in pixels"),
        ("cat 0.5 0.5 0.1 0.1", "other than numbers"),
        ("0,0.5,0.5,0.1,0.1", "other than numbers"),
        ("0.5 0.5 0.1 0.1 0", "not a whole number"),
        ("0 0.5 0.5 0.1 0.1 0.93", "prediction's score"),
        ("0 0.5 nan 0.1 0.1", "not finite"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
        ("0 1.5 0.5 0.1 0.1", "far outside"),
        ("0 0.5 0.5 0.2 0.2 0.5 0.5 2 0.6 0.6 2", "kpt_shape"),
    ],
)
def test_bad_row_is_named_with_its_line(row, message):
    lay_out()
    write("set/labels/val/3.txt", f"{ROWS}\n{row}\n")
    with pytest.raises(LookonceError, match=r"val[/\\]3\.txt:4") as error:
        read()
    assert message in str(error.value)
    assert len(read(choose=lambda splits: ["train"]).splits["train"]) == 5
