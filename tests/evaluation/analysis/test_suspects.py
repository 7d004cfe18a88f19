import shutil
from pathlib import Path

from reports import bccd_part, figures_of

from lookonce import YOLO


def test_spoilt_labels_are_named_with_file_and_line(shared):
    data = shutil.copytree(shared / "bccd", "bccd", copy_function=shutil.copyfile)
    changed, emptied = sorted(Path("bccd/labels/val").iterdir())[:2]
    rows = changed.read_text().splitlines()
    line = next(number for number, row in enumerate(rows) if row.startswith("2 "))
    changed.write_text("\n".join(["", *rows[:line], f"0{rows[line][1:]}", *rows[line + 1 :]]))
    emptied.write_text("\n".join(row for row in emptied.read_text().splitlines() if not row.startswith("2 ")))
    suspects = figures_of(YOLO(shared / "weights/bccd-n.pt").val(data=data))["suspects"]
    found = [(Path(entry["place"]).as_posix(), entry["label"], entry["found"]) for entry in suspects]
    assert (f"labels/val/{changed.name}:{line + 2}", "Platelets", "WBC") in found[:3]
    assert (f"labels/val/{emptied.name}", None, "WBC") in found


def test_a_perfect_score_comes_with_no_errors_and_no_suspects(shared):
    model = YOLO(shared / "weights/bccd-n.pt")
    figures = figures_of(model.val(data=bccd_part(shared, 10, model)))
    assert figures["scores"]["box mAP"]["value"] > 0.99 and figures["scores"]["box mAP"]["low"] <= 0.7
    assert len(figures["suspects"]) <= sum(entry["count"] for entry in figures["errors"]) <= 1


def test_a_classifiers_errors_are_all_counted_and_its_suspects_are_firm(shared):
    model = YOLO(shared / "weights/trashnet-n-cls.pt")
    metrics = model.val(data=shared / "trashnet-cls", classes=[0, 1], precision="fp32")
    figures = figures_of(metrics)
    wrong = sum(count for labelled, found, count in figures["confusions"] if labelled != found)
    assert wrong == figures["errors"][0]["count"] == round((1 - metrics.top1) * metrics.images) > 0
    assert sum(entry["false_alarms"][0] for entry in figures["classes"]) + figures["other_false_alarms"][0] == wrong
    assert figures["suspects"]
    for entry in figures["suspects"]:
        probs = model(shared / "trashnet-cls" / entry["image"], precision="fp32")[0].probs
        assert probs.top1conf - probs.data[list(model.names.values()).index(entry["label"])] > 0.5
