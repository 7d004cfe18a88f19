import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from served import served

NAME = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize("width", [390, 1200])
def test_a_photo_is_drawn_and_the_slider_and_the_command_work(browser, tiny, width):
    tiny.names = [NAME] * 4
    photo = Path("it's $(a) <b>;.jpg")
    cv2.imwrite(str(photo), np.random.default_rng(0).integers(0, 256, (600, 900, 3), np.uint8))
    troubles, page = [], browser.new_page(viewport={"width": width, "height": 800})
    with served(tiny.save("m"), "max_det=3", "key=sesame") as client:
        own = (str(client.base_url), "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(own) or troubles.append(request.url))
        page.on("pageerror", lambda error: troubles.append(str(error)))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.goto(str(client.base_url))
        page.set_input_files("#file", photo)
        expect(page.locator("#error")).to_contain_text("key")
        page.fill("#key", "sesame")
        page.press("#key", "Tab")
        expect(page.locator("#found")).to_contain_text(f"{photo}: 3 {NAME}")
        expect(page.locator("#picture")).to_have_js_property("naturalWidth", 900)
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        page.locator("#conf").fill("0.99")
        expect(page.locator("#found")).to_contain_text("nothing found")
        command = page.locator("#curl").text_content()
        words = subprocess.check_output(f'LOOKONCE_KEY=k; printf "%s\\n" {command}', shell=True, text=True).splitlines()
        address = str(client.base_url.join("/predict?conf=0.99"))
        assert words == ["curl", "--data-binary", f"@./{photo}", "-H", "Authorization: Bearer k", address]

        drop = "const files = new DataTransfer(); files.items.add(new File(['junk'], 'a.jpg')); return files"
        page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(f"() => {{{drop}}}")})
        expect(page.locator("#error")).to_contain_text("not an image")
        expect(page.locator("#picture")).to_be_hidden()
    page.close()
    assert troubles == []
