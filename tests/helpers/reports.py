"""What the tests of reports share."""

import json
import shutil
from pathlib import Path

import numpy as np


def figures_of(metrics):
    return json.loads((metrics.save_dir / "report.json").read_text())


def bccd_part(shared, count, labeller=None):
    """The first validation images of bccd, with their own labels or a model's."""
    for kind in ("images", "labels"):
        Path(f"part/{kind}").mkdir(parents=True)
    for image in sorted((shared / "bccd/images/val").iterdir())[:count]:
        shutil.copyfile(image, f"part/images/{image.name}")
        label = shutil.copyfile(shared / f"bccd/labels/val/{image.stem}.txt", f"part/labels/{image.stem}.txt")
        if labeller:
            boxes = labeller(image, conf=0.6, verbose=False)[0].boxes
            np.savetxt(label, np.column_stack([boxes.cls, boxes.xywhn]), "%g")
    Path("part/classes.txt").write_text("Platelets\nRBC\nWBC")
    return "part"
