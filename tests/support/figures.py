"""Checks that a figure can be read."""

from itertools import combinations

from matplotlib.text import Text


def assert_readable(figure):
    """No text overlaps another, leaves the figure, or is smaller than 6 points."""
    figure.canvas.draw()
    hidden = set()
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            in_use = axis.get_major_ticks(len(axis.get_majorticklocs())) if axes.axison else []
            shown = {tick.label1 for tick in in_use if low <= tick.get_loc() <= high}
            hidden |= {tick.label1 for tick in axis.majorTicks} - shown
    texts = [
        text for text in figure.findobj(Text) if text.get_visible() and text.get_text().strip() and text not in hidden
    ]
    boxes = [(text.get_text(), text.get_window_extent().padded(-0.6)) for text in texts]
    assert max(axes.get_position().height for axes in figure.axes) * figure.get_figheight() > 0.2
    assert min(text.get_fontsize() for text in texts) >= 6
    assert [
        words for words, box in boxes if not all(figure.bbox.contains(*corner) for corner in box.get_points())
    ] == []
    assert [(one[0], other[0]) for one, other in combinations(boxes, 2) if one[1].overlaps(other[1])] == []
