"""The bodies of the answers, and their description for OpenAPI."""

import json
from http import HTTPStatus
from typing import Any

import cv2
import numpy as np
from fastapi import Response
from pydantic import BaseModel, Field

from lookonce.geometry.boxes import clip
from lookonce.options.modes import ImageOptions
from lookonce.prediction.saving import annotate
from lookonce.results.result import Result
from lookonce.serve.refusal import Refusal


class ImageSize(BaseModel):
    """In pixels, after the image is turned upright."""

    width: int
    height: int


class Detections(BaseModel):
    detections: list[dict[str, Any]] = Field(
        description="As `result.summary()`: name, class, confidence and box in pixels, and segments or keypoints.",
        examples=[[{"name": "dog", "class": 16, "confidence": 0.9, "box": {"x1": 10, "y1": 20, "x2": 50, "y2": 80}}]],
    )
    image: ImageSize
    speed: dict[str, float] = Field(description="Milliseconds in: queue, decode, preprocess, inference, postprocess.")


class DeepStackPrediction(BaseModel):
    label: str
    confidence: float
    x_min: int
    y_min: int
    x_max: int
    y_max: int


class DeepStackDetections(BaseModel):
    success: bool
    predictions: list[DeepStackPrediction]


class Error(BaseModel):
    error: str


def as_json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Encode as ASCII, which any class name survives."""
    return Response(json.dumps(content, separators=(",", ":")), status, headers, "application/json")


def detections(result: Result) -> Response:
    height, width = result.orig_shape
    speed = {step: round(milliseconds, 2) for step, milliseconds in result.speed.items()}
    return as_json({"detections": result.summary(), "image": {"width": width, "height": height}, "speed": speed})


def picture(result: Result, options: ImageOptions, kind: str) -> Response:
    """Draw the result as a "jpeg" or a "png"."""
    is_encoded, data = cv2.imencode(f".{kind}", annotate(result, options))
    if not is_encoded:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The image is too long for format={kind}. Scale it down.")
    return Response(data.tobytes(), media_type=f"image/{kind}")


def deepstack_detections(result: Result) -> Response:
    """DeepStack has upright boxes only, so a rotated one gives the box around it."""
    found = result.obb if result.boxes is None else result.boxes
    boxes = np.rint(clip(np.asarray(found.xyxy), result.orig_shape)).astype(int).tolist()
    predictions = [
        {"label": result.names[int(number)], "confidence": round(score, 5)}
        | dict(zip(("x_min", "y_min", "x_max", "y_max"), box, strict=True))
        for number, score, box in zip(found.cls.tolist(), found.conf.tolist(), boxes, strict=True)
    ]
    return as_json({"success": True, "predictions": predictions})
