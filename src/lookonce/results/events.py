"""What a tracked object has done at a line or a zone."""

from typing import Literal, NamedTuple


class Event(NamedTuple):
    """One row of `NAME.events.csv`.

    An event is reported once it is certain, which may be a few frames after its own `frame`.

    Attributes:
        frame: The first frame in which the box's centre was on the new side, or in which the object was missing.
        seconds: That frame's time, as `Result.timestamp` gives it.
        id: The track's id.
        class_name: The track's class.
        kind: "entered" or "left" a zone, or "crossed" a line. In the file, "remained" in a zone when the video ended.
        name: The line's or the zone's. One without a name is called "line" or "zone".
        direction: "in" or "out" for a crossing, and else None.
        dwell: The seconds of the visit that has ended, or None.
    """

    frame: int
    seconds: float
    id: int
    class_name: str
    kind: Literal["entered", "left", "crossed", "remained"]
    name: str
    direction: str | None = None
    dwell: float | None = None
