from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reports import bccd_part, figures_of
from support import tiny_model, with_random_statistics

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.storage import save_weights
from lookonce.cli.main import main


def test_two_models_are_compared_on_the_same_images(shared, capsys, visit):
    good, data = shared / "weights/bccd-n.pt", shared / "bccd/data.yaml"
    save_weights(replace(YOLO(good).weights, image_size=128), Path("blurred.safetensors"))
    assert main(["val", f"model=blurred.safetensors,{good}", f"data={data}"]) == 0
    assert capsys.readouterr().out.rstrip().endswith(good.name)
    assert f"{good.name} is better" in visit("runs/detect/val/report.html").inner_text("main")
    gain = YOLO(good).val(data=data, against=good, plots=False).gain["box mAP"]
    assert gain.value == 0 and -0.02 < gain.low == -gain.high < 0
    with pytest.raises(LookonceError, match="cannot be compared"):
        YOLO(good).val(data=data, against=shared / "weights/yolov8n-seg.pt")


def test_two_images_give_no_winner_interval_or_threshold(shared, capsys, visit):
    good = YOLO(shared / "weights/bccd-n.pt")
    save_weights(replace(good.weights, image_size=96), Path("blurred.safetensors"))
    metrics = good.val(data=bccd_part(shared, 2), against="blurred.safetensors")
    assert metrics.gain["box mAP"].value > 0.2 and metrics.gain["box mAP"][1:] == (-1, 1)
    assert capsys.readouterr().out.rstrip().endswith("cannot be told")
    text = visit(metrics.save_dir / "report.html").inner_text("main")
    assert not any(claim in text for claim in ("is better", "95%:", "best conf", "best threshold", "2 all images"))
    [advice] = figures_of(metrics)["advice"]
    assert "2 labelled images" in advice["finding"]


def test_plots_can_be_off_and_a_report_cannot_cost_the_scores(tiny, shapes, capsys):
    assert tiny.val(data=shapes, plots=False).save_dir is None and not Path("runs").exists()
    assert not list(tiny.train(data=shapes, epochs=1, plots=False, project="off").save_dir.glob("report.*"))
    Path("runs").write_text("in the way")
    assert tiny.val(data=shapes).images == 7
    assert "The report was not written. Cannot write runs" in capsys.readouterr().err


def test_each_model_of_a_comparison_drops_nms_only_if_it_can(shapes, tiny_weights, visit):
    weights = with_random_statistics(tiny_model("detect", like_yolo26=True).weights)
    save_weights(replace(weights, names=YOLO(tiny_weights).weights.names, image_size=96), Path("new.safetensors"))
    model = YOLO("new.safetensors")
    with_nms, without = (model.val(data=shapes, nms=nms, plots=False) for nms in (None, False))
    assert not np.array_equal(with_nms.matching.scores, without.matching.scores)

    assert main(["val", f"model=new.safetensors,{tiny_weights}", f"data={shapes}", "nms=False"]) == 0
    text = visit("runs/detect/val/report.html").inner_text("main")
    assert "nms=False" in text and "this model, at 96, without NMS" in text and text.count("without NMS") == 1
    figures = figures_of(YOLO(tiny_weights).val(data=shapes, against="new.safetensors", nms=False))
    assert (figures["nms"], figures["rival"]["nms"]) == (True, False)
    assert figures["rival"]["scores"]["box mAP"]["value"] == pytest.approx(without.box.map, abs=1e-5)
