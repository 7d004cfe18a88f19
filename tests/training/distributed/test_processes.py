import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from hosts import torchrun, two_hosts
from support import python

from lookonce import YOLO, LookonceError

pytestmark = pytest.mark.linux  # under Wine, gloo hangs
OPTIONS = {"epochs": 2, "imgsz": 64, "batch": 8, "precision": "fp32", "threads": 2}


def assert_sharded_score_is_the_single_one(folder, data):
    last = YOLO(folder / "weights/last.pt")
    single = last.val(data=data, engine="torch", precision="fp32", plots=False)
    assert last.weights.epoch == 2
    assert last.weights.score == pytest.approx(single.box.map, abs=1e-9)
    assert single.box.map > 0
    assert os.listdir(folder.parent) == [folder.name]


def test_two_ranks_that_we_start(tiny, shapes):
    metrics = tiny.train(data=shapes, device="cpu,cpu", **OPTIONS)
    assert metrics.images == 7
    assert_sharded_score_is_the_single_one(metrics.save_dir, shapes)
    with pytest.raises(LookonceError, match="multiple of 2"):
        tiny.train(data=shapes, device="cpu,cpu", batch=5)


def test_a_dying_rank_ends_the_run_with_a_checkpoint(tiny_weights, shapes):
    code = f"""
import os, sys
from lookonce import YOLO, LookonceError
model = YOLO(sys.argv[1])
def kill_helper(trainer):
    if trainer.epoch == 1: os.kill(int(open(f"/proc/self/task/{{os.getpid()}}/children").read()), 9)
model.add_callback("on_train_epoch_start", kill_helper)
try: model.train(data=sys.argv[2], device="cpu,cpu", **{OPTIONS})
except LookonceError as error: sys.exit(str(error))
"""
    assert "processes has died" in python(code, tiny_weights, shapes).stderr
    model = YOLO("runs/detect/train/weights/last.pt")
    assert model.weights.epoch == 1
    assert_sharded_score_is_the_single_one(model.train(resume=True, device="cpu,cpu").save_dir, shapes)


def test_torchrun_on_two_hosts(tiny_weights, shapes):
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("making network namespaces needs root and iproute2")
    arguments = [
        f"model={tiny_weights}",
        f"data={shapes}",
        *(f"{key}={value}" for key, value in (OPTIONS | {"threads": 1}).items()),
    ]
    with two_hosts() as hosts, ExitStack() as stack:
        nodes = [stack.enter_context(subprocess.Popen(torchrun(hosts, node, arguments))) for node in range(2)]
        for node in nodes:
            stack.callback(node.terminate)
        assert [node.wait(180) for node in nodes] == [0, 0]
    assert_sharded_score_is_the_single_one(Path("runs/detect/train"), shapes)
