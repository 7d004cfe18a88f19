"""Follows the steps that `label` prints, through Label Studio's API. Predictions are submitted as they are."""

import os
import subprocess
import sys
import time
from pathlib import Path

import requests

base, root = "http://127.0.0.1:8080", Path.cwd()
variables = {
    "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED": "true",
    "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT": str(root / "current"),
    "LABEL_STUDIO_BASE_DATA_DIR": str(root / "state"),
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
}
command = [
    Path(sys.executable).with_name("label-studio"),
    "start",
    "--no-browser",
    "--internal-host",
    "127.0.0.1",
    "--username",
    "a@example.com",
    "--password",
    "a-password",
    "--user-token",
    "a-long-token",
    "--enable-legacy-api-token",
]
server = subprocess.Popen(command, env=os.environ | variables)
session = requests.Session()
session.trust_env, session.headers["Authorization"] = False, "Token a-long-token"


def call(method, path, **options):
    answer = session.request(method, base + path, **options)
    assert answer.ok, answer.text
    return answer


try:
    for _ in range(600):
        try:
            session.get(base + "/health")
            break
        except requests.ConnectionError:
            time.sleep(0.5)
    for name in sys.argv[1:]:
        folder = Path(name).rename("current").absolute()
        project = call(
            "POST", "/api/projects", json={"title": name, "label_config": (folder / "config.xml").read_text()}
        ).json()["id"]
        call("POST", "/api/storages/localfiles", json={"project": project, "path": str(folder / "images")})
        call(
            "POST",
            f"/api/projects/{project}/import",
            files={"file": ("tasks.json", (folder / "tasks.json").read_bytes())},
        )
        for listed in call("GET", f"/api/tasks?project={project}").json()["tasks"]:
            task = call("GET", f"/api/tasks/{listed['id']}").json()
            assert call("GET", task["data"]["image"]).content.startswith(b"\x89PNG")
            for prediction in task["predictions"]:
                call("POST", f"/api/tasks/{task['id']}/annotations", json={"result": prediction["result"]})
        (folder / "corrected.json").write_bytes(call("GET", f"/api/projects/{project}/export?exportType=JSON").content)
        folder.rename(name)
finally:
    server.kill()
