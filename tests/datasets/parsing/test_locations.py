from pathlib import Path, PureWindowsPath

from lookonce.datasets.parsing import locations


def test_on_windows_a_path_with_a_drive_is_absolute(monkeypatch):
    monkeypatch.setattr(locations, "PurePath", PureWindowsPath)
    for root, written in (("C:/data/pets", "images/train"), ("elsewhere", "C:/data/pets/images/train")):
        path = PureWindowsPath("C:/project")
        for part in locations.Locator(Path("data.yaml"), root, roboflow=False)._parts(written):
            path /= part
        assert path == PureWindowsPath("C:/data/pets/images/train")
