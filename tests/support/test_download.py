import base64
import hashlib
import io
import os
import zipfile
from pathlib import Path

import pytest
from support import serving

from lookonce import YOLO
from lookonce.errors import LookonceError


@pytest.fixture
def checkpoint(shared):
    return (shared / "weights/yolov8n.pt").read_bytes()


def fetch(monkeypatch, body, headers):
    with serving(body, headers=headers) as (address, _):
        monkeypatch.setenv("LOOKONCE_WEIGHTS_URL", address)
        return YOLO("yolov8n.pt")


def cached_files():
    return [path for path in Path(os.environ["LOOKONCE_CACHE"]).rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("header", "algorithm", "form"),
    [
        ("Content-MD5", "md5", "{}"),
        ("x-ms-blob-content-md5", "md5", "{}"),
        ("x-goog-hash", "md5", "crc32c=n03x6A==, md5={}"),
        ("Repr-Digest", "sha256", "sha-256=:{}:"),
        ("Digest", "sha512", "SHA-512={}"),
    ],
)
def test_a_download_must_have_the_hash_that_the_server_states(checkpoint, monkeypatch, header, algorithm, form):
    def stating(content):
        return {header: form.format(base64.b64encode(hashlib.new(algorithm, content).digest()).decode())}

    with pytest.raises(LookonceError, match=f"its {algorithm} hash"):
        fetch(monkeypatch, checkpoint, stating(b"another file"))
    assert cached_files() == []
    assert fetch(monkeypatch, checkpoint, stating(checkpoint)).ckpt_path.read_bytes() == checkpoint


def test_a_header_that_holds_no_digest_is_ignored(checkpoint, monkeypatch):
    assert len(fetch(monkeypatch, checkpoint, {"Content-MD5": "0" * 32, "Digest": "md5=a"}).names) == 80


@pytest.mark.parametrize("damage", ["cut", "flipped bit"])
def test_a_damaged_download_without_a_length_stays_out_of_the_cache(checkpoint, monkeypatch, damage):
    with zipfile.ZipFile(body := io.BytesIO(checkpoint), "a") as archive:
        archive.writestr("yolov8n/unread", "a member that loading skips")
    whole = body.getvalue()
    damaged = whole[:-100] if damage == "cut" else whole.replace(b"loading skips", b"loading skipr")
    with pytest.raises(LookonceError, match="damaged, or not a checkpoint"):
        fetch(monkeypatch, damaged, {})
    assert cached_files() == []
