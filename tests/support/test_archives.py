import shutil
import zipfile
from pathlib import Path

import pytest
from made_datasets import add, assert_clean, lay_out, read

from lookonce import LookonceError
from lookonce.support import archives
from lookonce.support.files import cache_folder


def test_a_zip_stands_for_its_folder_and_a_changed_one_is_read_anew(tiny):
    lay_out()
    shutil.make_archive("data", "zip", ".", "set")
    assert_clean("data.zip")
    assert len(tiny("data.zip", max_det=1)) == 10
    add("set/images/val/9.png", "set/labels/val/9.txt")
    shutil.make_archive("data", "zip", ".", "set")
    assert len(read("data.zip").splits["val"]) == 6
    assert len(list(cache_folder().glob("unpacked/*/*"))) == 1


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([("../escaped", b"")], "outside the archive"),
        ([("a\\..\\..\\escaped", b"")], "outside the archive"),
        ([("/escaped", b"")], "outside the archive"),
        ([("C:/escaped", b"")], "outside the archive"),
        ([("a", b"1"), ("a", b"2")], "twice"),
        ([("a", b"1"), ("a/b", b"2")], "twice"),
        ([("a/b", b"1"), ("a", b"2")], "twice"),
        ([("a", None)], "over 100 times"),
    ],
)
def test_entries_cannot_escape_or_fill_the_disk(entries, message):
    with zipfile.ZipFile("data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(name, bytes(70 << 20) if content is None else content)
    with pytest.raises(LookonceError, match=f"data.zip: .*{message}"):
        read("data.zip")
    assert not [path for path in cache_folder().rglob("*") if path.is_file()]


def test_names_that_differ_in_case_never_replace_each_other():
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("a.txt", "small")
        archive.writestr("A.txt", "capital")
    if Path("DATA.ZIP").exists():
        with pytest.raises(LookonceError, match="twice"):
            archives.unpacked(Path("data.zip"))
    else:
        assert {file.read_text() for file in archives.unpacked(Path("data.zip")).iterdir()} == {"small", "capital"}


def test_a_link_is_unpacked_as_a_plain_file():
    with zipfile.ZipFile("data.zip", "w") as archive:
        (link := zipfile.ZipInfo("link")).external_attr = 0o120777 << 16
        archive.writestr(link, "..")
    assert not (archives.unpacked(Path("data.zip")) / "link").is_symlink()


def test_a_cut_zip_and_a_full_disk_are_named(monkeypatch):
    lay_out()
    whole = Path(shutil.make_archive("data", "zip", "set")).read_bytes()
    Path("cut.zip").write_bytes(whole[:-99])
    with pytest.raises(LookonceError, match=r"cut\.zip: this is not a whole zip"):
        read("cut.zip")
    monkeypatch.setattr(archives, "_LEFT_FREE", 1 << 60)
    with pytest.raises(LookonceError, match="LOOKONCE_CACHE"):
        read("data.zip")
