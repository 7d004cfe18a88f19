"""Run each script in examples/ on the peer and on lookonce, with only the import changed, and compare."""

import shutil
import tempfile
from pathlib import Path

from common import SHARED, measure, program

EXAMPLES = sorted((Path(__file__).resolve().parents[1] / "examples").glob("*.py"))
# The script's own lines are told apart from the package's by a mark.
MARKED = "import functools, os; print = functools.partial(print, '\\n@@'); os.chdir({folder!r})\n"


def lay_out(folder):
    """The files that the examples name."""
    shutil.copyfile(SHARED / "weights/yolov8n.pt", folder / "yolov8n.pt")
    for name, source, count in (("coco", "coco256", 8), ("cells", "bccd", 16)):
        for kind in ("images", "labels"):
            for split in (SHARED / source / kind).iterdir():
                (target := folder / name / kind / split.name).mkdir(parents=True)
                for file in sorted(split.iterdir())[:count]:
                    shutil.copyfile(file, target / file.name)
        shutil.copyfile(SHARED / source / "data.yaml", folder / name / "data.yaml")
    shutil.copytree(folder / "coco/images/val2017", folder / "photos")
    shutil.copyfile(folder / "photos/000000000139.jpg", folder / "photo.jpg")


def printed(package, script, folder):
    code = script.read_text().replace("from lookonce import", f"from {package} import")
    output = measure([program(package), "-c", MARKED.format(folder=str(folder)) + code]).output
    return [line[3:] for line in output.splitlines() if line.startswith("@@")]


def main():
    with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
        for folder in (theirs, ours):
            lay_out(Path(folder))
        for script in EXAMPLES:
            expected, found = printed("ultralytics", script, theirs), printed("lookonce", script, ours)
            print(
                script.name,
                "same" if found == expected else f"differs\n  peer: {expected}\n  ours: {found}",
                flush=True,
            )


if __name__ == "__main__":
    main()
