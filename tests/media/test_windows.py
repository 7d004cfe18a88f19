import os
import shutil
import subprocess
import sys
import time
from itertools import count

import numpy as np
import pytest
from PIL import ImageGrab

from lookonce import LookonceError
from lookonce.media.windows import show_image


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp", "-screen", "0", "400x300x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.mark.parametrize(("milliseconds", "key", "goes_on"), [(0, "space", "True"), (60_000, "q", "False")])
@pytest.mark.linux
def test_a_window_shows_the_image_until_a_key(display, milliseconds, key, goes_on):
    code = f"""
import numpy
from lookonce.media.windows import show_image
assert show_image(numpy.zeros((10, 10, 3), "u1"), "test", 1)
print(show_image(numpy.full((900, 900, 3), (0, 100, 255), "u1"), "test", {milliseconds}))
"""
    environment = os.environ | {"DISPLAY": display}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, text=True) as shower:
        try:
            for attempt in count(1):
                if ImageGrab.grab(xdisplay=display).getpixel((150, 150)) == (255, 100, 0):
                    break
                assert shower.poll() is None and attempt < 500
                time.sleep(0.1)
                if attempt % 50 == 0:  # on a bare X server, OpenCV's Qt window may stay blank until it is mapped again
                    subprocess.run(["xdotool", "search", "--name", "test", "windowunmap", "windowmap"], env=environment)
            subprocess.run(["xdotool", "mousemove", "150", "150", "key", key], env=environment, check=True)
            assert shower.communicate(timeout=60)[0].strip() == goes_on
        finally:
            shower.kill()


@pytest.mark.linux
def test_without_a_display_it_says_so(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with pytest.raises(LookonceError, match="no display"):
        show_image(np.zeros((10, 10, 3), np.uint8), "test", 0)
