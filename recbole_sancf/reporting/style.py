"""The look of every figure, and how it is saved."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recbole_sancf.errors import RunError
from recbole_sancf.files import replacing
from recbole_sancf.writing import write_frame

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY = "#777777"
_STYLE: Any = {
    "text.parse_math": False,  # names stay text
    "svg.fonttype": "none",
    "svg.hashsalt": "fixed",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "savefig.dpi": 160,
}
_PNG_RESOLUTION = b"pHYs" + round(_STYLE["savefig.dpi"] / 0.0254).to_bytes(4)  # in pixels per metre


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser draws the text of an SVG itself
        yield


def panels(count: int, across: int, size: tuple[float, float], **shared: Any) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = math.ceil(count / across)
    figure = Figure((size[0] * across, size[1] * down), layout="constrained")
    axes = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def wrapped(text: str, width: int = 32) -> str:
    return textwrap.fill(text, width, max_lines=3)


def as_data_url(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def save(figures: dict[str, tuple[Figure, pd.DataFrame]], folder: Path) -> list[Path]:
    """Each as PNG and PDF, with its data as CSV. Only what an earlier call has written is replaced."""
    for name, (_, data) in figures.items():
        own = saved_files(folder, name, data)
        for path in sorted(_files(folder, name)):
            if path.exists() and path not in own:
                raise RunError(f"{path} is no figure of recbole-sancf: move it, or choose another output_dir")
    for name, (figure, data) in figures.items():
        png, pdf, csv = _files(folder, name)
        folder.mkdir(parents=True, exist_ok=True)
        write_frame(data, csv)  # first, since it vouches for the images
        with replacing(png) as file:
            figure.savefig(file, format="png")
        with replacing(pdf) as file:
            figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return [path for name in figures for path in _files(folder, name)]


def saved_files(folder: Path, name: str, columns: Iterable[str]) -> list[Path]:
    """Those that `save` has written: a CSV by its header, and the images beside it by their settings."""
    paths = _files(folder, name)
    png, pdf, csv = (path.read_bytes() if path.is_file() else b"" for path in paths)
    is_own = csv.startswith(f"{','.join(columns)}\n".encode())
    marks = [_PNG_RESOLUTION in png, b"Matplotlib" in pdf and b"/CreationDate" not in pdf, True]
    return [path for path, has_mark in zip(paths, marks, strict=True) if is_own and has_mark]


def _files(folder: Path, name: str) -> list[Path]:
    return [folder / f"{name}.{kind}" for kind in ("png", "pdf", "csv")]
