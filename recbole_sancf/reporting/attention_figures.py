"""The figures of an inspection: the paper's Figures 3 to 5."""

from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from recbole_sancf.reporting.style import COLOURS, GREY, panels, save, saved_files, styled, wrapped

if TYPE_CHECKING:
    from recbole_sancf.runs.attention import Inspection


def save_inspection(found: "Inspection", folder: Path) -> list[Path]:
    name = "attention" if found.attends else "similarity"
    with styled():
        figures = {name: _matrices(found), f"{name}_importance": _importance(found)}
        by_epoch = f"{name}_importance_by_epoch"
        if found.importance_by_epoch is not None:
            figures[by_epoch] = _importance_by_epoch(found, found.importance_by_epoch)
        paths = save(figures, folder)
    if by_epoch not in figures:
        for stale in saved_files(folder, by_epoch, _shares(found.importance[None])):  # of another run
            stale.unlink()
    return paths


def _matrices(found: "Inspection") -> tuple[Figure, pd.DataFrame]:
    depth = found.attention.shape[1]
    figure, axes = panels(len(found.pairs), 4, (3.6 if len(found.pairs) > 1 else 4.6, 3.5))
    for axis, (user, item), matrix in zip(axes, found.pairs, found.attention, strict=True):
        extent = (0.5, depth + 0.5, depth + 0.5, 0.5)
        image = axis.imshow(matrix, cmap="Blues", vmin=0, vmax=found.attention.max(), extent=extent)
        axis.set(title=wrapped(f"user {user}, item {item}"), xlabel="Layer j", ylabel="Layer i")
        axis.spines[:].set_visible(True)
        for side in (axis.xaxis, axis.yaxis):
            side.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    meaning = "Attention of layer i to j" if found.attends else "Similarity of layer i to j"
    figure.colorbar(image, ax=axes, label=meaning, shrink=0.8)
    figure.suptitle(wrapped(found.title, 50))

    pairs, rows, columns = np.indices(found.attention.shape).reshape(3, -1)
    data = pd.DataFrame(found.pairs, columns=["user_id", "item_id"]).iloc[pairs]
    return figure, data.assign(layer_i=rows + 1, layer_j=columns + 1, weight=found.attention.ravel())


def _importance(found: "Inspection") -> tuple[Figure, pd.DataFrame]:
    data = _shares(found.importance[None]).drop(columns="epoch")
    figure, [axis] = panels(1, 1, (5.5, 3.2))
    axis.bar(data["layer"], data["share"], color=COLOURS[0])
    axis.set(xlabel="Most important layer", ylabel="Training pairs", xlim=(0.4, len(data) + 0.6))
    axis.set_title(wrapped(f"{found.title}, epoch {found.best_epoch}", 65))
    axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, data


def _importance_by_epoch(found: "Inspection", counts: np.ndarray) -> tuple[Figure, pd.DataFrame]:
    data, depth = _shares(counts), counts.shape[1]
    figure, [axis] = panels(1, 1, (6.0, 3.5))
    shades = matplotlib.colormaps["viridis"].resampled(depth)
    for layer, own in data.groupby("layer"):
        colour = COLOURS[layer - 1] if depth <= len(COLOURS) else shades(layer - 1)
        axis.plot(own["epoch"], own["share"], color=colour, marker=".", markersize=4, label=f"Layer {layer}")
    tested = axis.axvline(found.best_epoch, color=GREY, linestyle=":", label="Tested epoch")
    if depth > len(COLOURS):
        scale = matplotlib.cm.ScalarMappable(BoundaryNorm(np.arange(depth + 1) + 0.5, depth), shades)
        figure.colorbar(scale, ax=axis, label="Layer", ticks=MaxNLocator(integer=True)).minorticks_off()
        axis.legend(handles=[tested])
    else:
        figure.legend(loc="outside right center")
    axis.set(
        xlabel="Epoch", ylabel="Training pairs that rank the layer first", title=wrapped(found.title, 55)
    )
    axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.grid()
    return figure, data


def _shares(counts: np.ndarray) -> pd.DataFrame:
    epochs, layers = np.indices(counts.shape).reshape(2, -1) + 1
    shares = counts / counts.sum(axis=1, keepdims=True)
    return pd.DataFrame({"epoch": epochs, "layer": layers, "pairs": counts.ravel(), "share": shares.ravel()})
