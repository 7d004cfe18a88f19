import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import python


def test_only_training_imports_torch(tiny_weights, shapes):
    code = """
import sys
from lookonce.cli.main import main
model, data = sys.argv[1:]
for line in (f"predict {model} source={data}/images/val", f"val {model} data={data}", f"check data={data}"):
    assert main(line.split()) == 0
assert "torch" not in sys.modules
"""
    finished = python(code, f"model={tiny_weights}", shapes.parent)
    assert finished.returncode == 0, finished.stderr


def test_nothing_opens_a_connection(tiny_weights, shapes):
    """In a namespace with only loopback, every attempt of any thread or child is traced, C libraries' too."""
    if not shutil.which("strace") or subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs strace and network namespaces")
    code = """
import sys, time
from lookonce import YOLO
model = YOLO(sys.argv[1])
for engine in ("openvino", "onnxruntime", "torch"):
    model.predict(sys.argv[2] + "/images/val", save=True, engine=engine)
model.val(data=sys.argv[2])
model.train(data=sys.argv[2], epochs=1)
time.sleep(1)
assert "openvino_telemetry" not in sys.modules
"""
    home = Path("home").absolute()
    home.mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    tracer = [
        "unshare",
        "-rn",
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "trace",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
    ]
    finished = python(code, tiny_weights, shapes.parent, prefix=tracer, env=environment)
    assert finished.returncode == 0, finished.stderr
    assert "exited with 0" in Path("trace").read_text()
    assert "AF_INET" not in Path("trace").read_text()
    assert list(home.rglob("*")) == []
