"""Turns the moments of an episode into a GIF."""

import io
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

_Moment = TypeVar("_Moment")
MOST_FRAMES = 300
_FRAME_MS, _LAST_FRAME_MS = 350, 3000
_DPI = 90
_MOST_PIXELS = 1300


def frame_stride(steps: int) -> int:
    """Returns the number of steps between frames that keeps a GIF within `MOST_FRAMES`."""
    return max(1, math.ceil(steps / MOST_FRAMES))


def move_marks(line: Line2D, spots: Collection[tuple[float, float]]) -> None:
    line.set_data([x for x, _ in spots], [y for _, y in spots])


def gif(
    figure: Figure, moving: Sequence[Artist], moments: Iterable[_Moment], show: Callable[[_Moment], object]
) -> bytes:
    """Returns a GIF with a frame of the figure as `show` sets it for each moment.

    The artists in `moving` are drawn for every frame, and the rest only when `show` returns something new.
    """
    figure.set_dpi(min(_DPI, _MOST_PIXELS / max(figure.get_size_inches())))
    canvas = FigureCanvasAgg(figure)
    for artist in moving:
        artist.set_animated(True)
    frames: list[Image.Image] = []
    backdrop, drawn_scene = None, object()
    for scene in map(show, moments):
        if scene != drawn_scene:
            canvas.draw()  # type: ignore[no-untyped-call]
            figure.set_layout_engine("none")
            backdrop, drawn_scene = canvas.copy_from_bbox(figure.bbox), scene  # type: ignore[no-untyped-call]
        canvas.restore_region(backdrop)  # type: ignore[no-untyped-call]
        for artist in moving:
            figure.draw_artist(artist)
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[no-untyped-call]
        frames.append(_reduced(picture, frames))
    return _saved(frames)


def side_by_side(animations: Sequence[tuple[bytes, int]]) -> bytes:
    """Joins GIFs, each given with its number of steps. All show the same step, and one that is over shows its end."""
    images = [Image.open(io.BytesIO(data)) for data, _ in animations]
    counts = [steps for _, steps in animations]
    # A frame that one of them skipped cannot be shown.
    stride = math.lcm(*map(frame_stride, counts))
    frames: list[Image.Image] = []
    for done in [*range(0, max(counts), stride), max(counts)]:
        frame = Image.new("RGB", (sum(one.width for one in images), max(one.height for one in images)), "white")
        left = 0
        for image, steps in zip(images, counts, strict=True):
            last = getattr(image, "n_frames", 1) - 1
            image.seek(min(done // frame_stride(steps), last) if done < steps else last)
            frame.paste(image.convert("RGB"), (left, 0))
            left += image.width
        frames.append(_reduced(frame, frames))
    return _saved(frames)


def _reduced(picture: Image.Image, earlier: Sequence[Image.Image]) -> Image.Image:
    """Returns the picture in the first frame's palette, or still parts would flicker. The legend has every colour."""
    if earlier:
        return picture.quantize(palette=earlier[0], dither=Image.Dither.NONE)
    return picture.quantize(255, Image.Quantize.FASTOCTREE)


def _saved(frames: Sequence[Image.Image]) -> bytes:
    data = io.BytesIO()
    durations = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
    frames[0].save(
        data,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=durations if frames[1:] else _LAST_FRAME_MS,
        loop=0,
        optimize=False,
    )
    return data.getvalue()
