"""YOLOv8, and YOLOv5u, which is YOLOv5's body under YOLOv8's head. Both need only the shared blocks and heads."""

from lookonce.network.families.family import Family, TaskHead, register_family

_TASK_HEADS = {"-seg": TaskHead("Segment", 80), "-pose": TaskHead("Pose", 1), "-obb": TaskHead("OBB", 80)}

register_family(Family("YOLOv8", "yolov8", r"yolov8[nsmlx](-oiv7|-seg|-pose|-obb|-cls)?|yolov8x-pose-p6", _TASK_HEADS))
register_family(Family("YOLOv5u", "yolov5u", r"yolov5[nsmlx]6?u", _TASK_HEADS))
