"""What ultralytics has and lookonce does not, each with lookonce's way to do the same."""

from lookonce.errors import UsageError

_SETTINGS = (
    "lookonce has no settings. Give project= for the folder of runs, log= for TensorBoard or MLflow, and the variable "
    "LOOKONCE_CACHE for downloads. A dataset's paths start from its data.yaml, and nothing is ever sent."
)
_HUB = "lookonce has no hub and no login. It trains on your machine, and a run's best.pt can be uploaded anywhere."
_FAMILIES = "lookonce runs YOLOv8, YOLO11, YOLO26 and YOLOv5u, all as YOLO(...)."
ALTERNATIVES = {
    "settings": _SETTINGS,
    "SETTINGS": _SETTINGS,
    "hub": _HUB,
    "login": _HUB,
    "solutions": (
        "lookonce has no solutions. To count and time, use model.track(source, line=...) or zone=...; to hide, "
        "blur=; for crops, save_crop=True; for small objects, tile=; and to draw for yourself, lookonce.Annotator. "
        "See docs/cameras.md."
    ),
    "tune": "lookonce has no tune: train fits its recipe to the data and the budget. For speed, use optimize.",
    "benchmark": "To time each engine and precision, run the command: lookonce benchmark model=best.pt",
    **{name: f"There is no {name}: {_FAMILIES}" for name in ("RTDETR", "SAM", "FastSAM", "NAS", "YOLOWorld", "YOLOE")},
}


class NotHereError(UsageError, ImportError):
    """A script asks for a part of ultralytics that lookonce lacks."""

    def __init__(self, name: str) -> None:
        super().__init__(ALTERNATIVES.get(name, name))
