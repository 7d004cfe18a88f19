"""Synthetic negatives: images with the edges, textures, shading and colours of photographs, and none of their objects.

They follow the dead leaves model, in which opaque shapes with sizes from a power law fall on each other. Flat shapes
are too easy to reject, since a pretrained network responds most to what looks like a solid object. So the leaves are
lit and cast shadows, and a group of similar ones lies on top.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from lookonce.geometry.types import Array, Shape

_TEXTURES = 3
_CORNERS = (3, 4, 4, 6, 24, 24, 24, 24)  # 24 make an ellipse
_WARM = np.array([1.0, 0.1, -1.0])  # from blue to orange, the axis on which the colours of photographs vary most


class Leaves(NamedTuple):
    """One value for each leaf, from leaf 0, the ground, upwards. Points are complex numbers x + iy, in pixels."""

    centres: Array
    radii: Array
    stretches: Array  # the length is multiplied by this, and the width divided
    rotations: Array  # complex numbers of length 1
    in_group: Array


def dead_leaves(shape: Shape, random: Generator) -> Array:
    """Draw a random scene, as height × width × 3 RGB bytes."""
    leaves = _scatter(shape, random)
    # A smooth displacement of the pixels bends the outlines.
    bend = _noise(shape, random, roughness=0.55, channels=2) * _log_uniform(random, 0.001, 0.025) * max(shape)
    places = np.stack(np.meshgrid(np.arange(shape[1]), np.arange(shape[0])), axis=2).astype(np.float32) + bend
    on_top = cv2.remap(_stack(shape, leaves, random), places, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    numbers = on_top.astype(np.intp)

    shading = _relief(leaves, numbers, places, random) + _textures(numbers, len(leaves.radii), random)
    shading -= _shadows(on_top, random)
    image = _colours(leaves, random)[numbers] * np.exp(shading.clip(-3, 1))[..., None]
    image += _noise(shape, random, roughness=0.5, channels=3) * random.uniform(0, 0.05)
    image = cv2.GaussianBlur(image, (0, 0), _log_uniform(random, 0.3, 1.2))
    return (255 * image).clip(0, 255).astype(np.uint8)


def _scatter(shape: Shape, random: Generator) -> Leaves:
    """Choose the clutter, whose large leaves tend to fall first, and then the group."""
    ranks = np.arange(1, _log_uniform(random, 4, 300))
    clutter = ranks ** -random.uniform(0.5, 0.8) * random.lognormal(0, 0.4, len(ranks)) * 0.6
    group_radius = _log_uniform(random, 0.02, 0.2)
    group = group_radius * random.lognormal(0, 0.3, random.integers(2, 3 + min(int(0.15 / group_radius**2), 40)))
    radii = np.concatenate([clutter, group]) * max(shape)
    count = len(radii)
    in_group = np.arange(count) >= len(clutter)
    is_tilted = random.random(count) < random.random()
    return Leaves(
        centres=random.uniform(0, shape[1], count) + 1j * random.uniform(0, shape[0], count),
        radii=radii,
        stretches=random.lognormal(0, np.where(in_group, 0.2, 0.6)),
        rotations=np.exp(2j * np.pi * random.random(count) * is_tilted),
        in_group=in_group,
    )


def _stack(shape: Shape, leaves: Leaves, random: Generator) -> Array:
    """Drop the leaves, and return the number of the one on top at each pixel."""
    on_top = np.zeros(shape, np.float32)
    for number, corners in enumerate(random.choice(_CORNERS, len(leaves.radii) - 1), start=1):
        centre, radius, stretch, rotation, _ = (column[number] for column in leaves)
        angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
        outline = centre + rotation * radius * (np.cos(angles) * stretch + 1j * np.sin(angles) / stretch)
        cv2.fillConvexPoly(on_top, np.stack([outline.real, outline.imag], axis=1).astype(np.int32), number)
    return on_top


def _colours(leaves: Leaves, random: Generator) -> Array:
    """Choose leaves × 3 colours, from 0 to about 1. As in one scene, they share a few hues."""
    count, hue_count = len(leaves.radii), random.integers(2, 12)
    hues = random.normal(0, 0.5, (hue_count, 3)) + random.normal(0.3, 0.7, (hue_count, 1)) * _WARM
    hues = np.exp(_log_uniform(random, 0.15, 1.2) * (hues - hues.max(axis=1, keepdims=True)))
    brightness = random.normal(random.uniform(0.4, 0.8), random.uniform(0.1, 0.35), (count, 1)).clip(0.05, 1)
    colours = random.choice(hues, count) * brightness
    colours[leaves.in_group] += random.random() ** 0.5 * (colours[-1] - colours[leaves.in_group])
    return colours.astype(np.float32)


def _relief(leaves: Leaves, numbers: Array, places: Array, random: Generator) -> Array:
    """Shade each leaf as a lit dome, some with rings or stripes. Returns the log of each pixel's brightness."""
    count = len(leaves.radii)

    def by_leaf(values: Array) -> Array:
        return values.astype(np.complex64 if values.dtype.kind == "c" else np.float32)[numbers]

    offsets = (places.view(np.complex64)[..., 0] - by_leaf(leaves.centres)) / by_leaf(leaves.radii * leaves.rotations)
    stretches = by_leaf(leaves.stretches)
    along, across = offsets.real / stretches, offsets.imag * stretches
    distance = np.hypot(along, across).clip(max=1)  # from 0 at a leaf's centre to 1 at its edge

    light = by_leaf(random.normal(0, 0.3, count)) * across.clip(-1, 1)
    dome = by_leaf(random.normal(0.4, 0.5, count)) * (0.3 - distance**3)
    has_rings = by_leaf(random.integers(3, size=count))
    frequency = by_leaf(random.lognormal(2, 0.7, count))
    phase = np.where(has_rings, distance, along) * frequency
    pattern = by_leaf(random.normal(0, 0.3, count) * (random.random(count) < 0.5)) * np.tanh(2 * np.sin(phase))
    return (light + dome + pattern) * random.uniform(0.3, 1.3)


def _textures(numbers: Array, count: int, random: Generator) -> Array:
    """Give each leaf a noise of its own strength. Returns the log of each pixel's brightness."""
    textures = np.dstack([_noise(numbers.shape, random, random.uniform(0.5, 1.3)) for _ in range(_TEXTURES)])
    chosen = np.take_along_axis(textures, random.integers(_TEXTURES, size=count)[numbers][..., None], axis=2)[..., 0]
    return chosen * random.exponential(random.uniform(0.03, 0.25), count).astype(np.float32)[numbers]


def _shadows(on_top: Array, random: Generator) -> Array:
    """Return how dark each pixel is, which is more where leaves near it lie above it."""
    side = 1 + 2 * round(_log_uniform(random, 0.005, 0.03) * max(on_top.shape))
    anchor = random.integers(side, size=2).tolist()
    is_below = cv2.dilate(on_top, np.ones((side, side), np.uint8), anchor=anchor) > on_top
    return cv2.blur(is_below.astype(np.float32), (side, side)) * is_below * random.uniform(0, 1.2)


def _noise(shape: Shape, random: Generator, roughness: float, channels: int = 1) -> Array:
    """Make height × width × channels of fractal noise with unit variance. Each octave is `roughness` times the last."""
    noise: Array = np.zeros((1, 1, channels), np.float32)
    octaves = max(shape).bit_length() - 2
    for octave in range(octaves):
        height, width = (max(side >> (octaves - 1 - octave), 2) for side in shape)
        noise = cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC).reshape(height, width, channels)
        noise = noise + roughness**octave * random.standard_normal(noise.shape, np.float32)
    return (noise - noise.mean()) / noise.std()


def _log_uniform(random: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())
