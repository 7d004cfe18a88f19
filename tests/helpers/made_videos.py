"""Frame times for test videos, and reading them back."""

import av
import numpy as np

UNEVEN = np.cumsum([0, *[0.04] * 9, 0.52, *[0.12] * 9])


def times_in(path):
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        return [frame.time for frame in file.decode(stream)], file.duration / 1e6, stream.codec_context.name
