"""A tracker's settings, under the keys of ultralytics' tracker files."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from lookonce.errors import UsageError, did_you_mean
from lookonce.options.parsing import Options, option
from lookonce.support.console import notice
from lookonce.support.documents import read_yaml
from lookonce.support.files import missing


@dataclass(frozen=True, kw_only=True)
class TrackerSettings(Options):
    """The thresholds and limits that a tracker file may set."""

    track_low_thresh: float = option(0.15, "weaker detections are passed over", 0, 1)
    track_high_thresh: float = option(0.66, "weaker ones come second, and need a higher IoU with their track", 0, 1)
    new_track_thresh: float = option(0.25, "weaker ones start no track", 0, 1)
    match_thresh: float = option(0.88, "the most that 1 - IoU of a track and its detection may be", 0, 1)
    tai_thr: float = option(0.7, "a detection whose IoU with a tracked one is above this starts no track", 0, 1)
    track_buffer: int | None = option(None, "the frames for which a lost track is kept", 0)
    min_track_len: int | None = option(None, "the frames after which a new track gets its id", 0)
    gmc_method: str | None = option("sparseOptFlow", "none, for a camera that does not move")


# Each of these names the one tracker.
_PRESETS: dict[str, dict[str, Any]] = {
    "tracktrack.yaml": {},
    "botsort.yaml": {},
    "bytetrack.yaml": {"gmc_method": "none"},
}
_TYPES_WITH_OPTICAL_FLOW = ("botsort", "tracktrack", "deepocsort")
# The inner weights of ultralytics' trackers. Every such file has some.
_UNUSED_KEYS = frozenset(
    "fuse_score proximity_thresh appearance_thresh lost_match_thr iou_weight reid_weight conf_weight angle_weight "
    "penalty_p penalty_q reduce_step delta_t inertia use_byte alpha_fixed_emb reset_velocity_offset_occ "
    "reset_pos_offset_occ enlarge_bbox_occ dampen_motion_occ active_occ_to_lost_thresh occ_cover_thresh "
    "occ_reappear_window init_iou_suppress".split()
)


def read_settings(name: str | os.PathLike[str], conf: float = 1.0) -> TrackerSettings:
    """Read a preset or a tracker file. The score thresholds that it does not set are at most `conf`."""
    keys = ("track_low_thresh", "new_track_thresh")
    defaults: dict[str, Any] = {key: min(getattr(TrackerSettings, key), conf) for key in keys}
    path = Path(name).expanduser()
    if not path.is_file():
        if (preset := _PRESETS.get(f"{str(name).removesuffix('.yaml')}.yaml")) is None:
            raise missing(path, f"tracker file (ours are {', '.join(_PRESETS)})")
        return TrackerSettings(**defaults | preset)
    given = read_yaml(path, typed=False)
    if not isinstance(given, dict):
        raise UsageError(f"{path} is not a tracker file. It holds lines such as `track_buffer: 60`.")
    if str(given.pop("with_reid", False)).lower() not in ("false", "no", "off"):
        raise UsageError(f"{path}: lookonce does not tell objects by their looks. Set with_reid to False.")
    if given.pop("tracker_type", "tracktrack") not in _TYPES_WITH_OPTICAL_FLOW or given.get("gmc_method") in (
        "None",
        "null",
        "",
    ):
        given["gmc_method"] = "none"
    given.pop("model", None)  # of with_reid
    known = {field.name for field in fields(TrackerSettings)}
    if unknown := sorted(given.keys() - known - _UNUSED_KEYS):
        raise UsageError(f"{path}: a tracker has no setting '{unknown[0]}'.{did_you_mean(unknown[0], known)}")
    if unused := sorted(given.keys() & _UNUSED_KEYS):
        notice(f"{path}: lookonce's tracker weighs its matches in its own way, and does not use {', '.join(unused)}.")
    try:
        return TrackerSettings.parse(defaults | {key: given[key] for key in given.keys() & known})
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
