"""What the benchmarks share: where things are, and how one command is run and measured."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
WORK = Path(os.environ.get("BENCHMARK_DIR", Path(__file__).resolve().parent / "work")).resolve()
PEER_ENVIRONMENT = Path(os.environ.get("PEER_ENVIRONMENT", WORK / "peer"))
OFFLINE = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "CI": "true"}  # the last quiets OpenVINO's usage reports
PEER_PACKAGES = ["torch==2.14.1", "torchvision==0.29.1", "ultralytics==8.4.190", "supervision"]
PEER_PACKAGES += ["lap", "trackeval", "onnx", "onnxruntime", "onnxslim", "openvino", "nncf", "sahi"]
PEER_PACKAGES += ["fastapi", "uvicorn[standard]", "python-multipart"]


@dataclass
class Measured:
    seconds: float
    peak_megabytes: float
    output: str


def program(package, name="python"):
    """The path of a program in the package's environment; the peer's is made on first use."""
    if package == "lookonce":
        return Path(sys.executable).with_name(name)
    if not PEER_ENVIRONMENT.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_ENVIRONMENT], check=True)
        subprocess.run([PEER_ENVIRONMENT / "bin/pip", "install", *PEER_PACKAGES], check=True)
    return PEER_ENVIRONMENT / "bin" / name


def measure(command):
    """Run a command to its end, in the work folder."""
    WORK.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=WORK, env=os.environ | OFFLINE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{command} failed:\n{output[-3000:]}")
    return Measured(seconds, usage.ru_maxrss / 1024, output)


def run_python(package, code):
    """Run the same lines under either package: only the import differs."""
    return measure([program(package), "-c", f"from {package} import YOLO\n{code}"])


def writable_copy(name):
    """A copy of a shared folder, because the peer writes beside its data."""
    target = WORK / "data" / name
    if not target.exists():
        shutil.copytree(SHARED / name, target, copy_function=shutil.copyfile)
        for folder, _, _ in os.walk(target):
            os.chmod(folder, 0o755)
    return target
