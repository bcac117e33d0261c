"""Line charts as inline SVG."""

import io
import warnings
from collections.abc import Mapping, Sequence

from markupsafe import Markup

Line = tuple[Sequence[float], Sequence[float]]

COLOURS = ("#1f5fa8", "#c8651b", "#2e8555", "#8a4fb0", "#b3264a", "#6b7280")


def line_chart(lines: Mapping[str, Line], across: str, up: str, guide: Line, dots: bool) -> Markup:
    """Shares against shares, with a dotted guide. The page draws the legend, so that it wraps."""
    from matplotlib import rc_context  # Slow to import.
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": up, "font.size": 11}):
        figure = Figure(figsize=(5, 3.5))
        axes = figure.add_axes((0.15, 0.15, 0.81, 0.82), xlabel=across, ylabel=up, xlim=(0, 1))
        axes.plot(*guide, ":", color="#444", linewidth=1)
        for colour, line in zip(COLOURS, lines.values(), strict=False):
            axes.plot(*line, "o-" if dots else "-", color=colour, markersize=4, clip_on=False)
        axes.set_ylim(max(axes.get_ylim()[0], 0), 1.005)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e5e7eb")
        svg = io.StringIO()
        with warnings.catch_warnings(action="ignore"):
            figure.savefig(
                svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
    # Only our own words and numbers are in the chart, so it is safe to include as it is.
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
