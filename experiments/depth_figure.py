"""Draws the paper's Figure 2 for the docs, from the committed table of runs.

python -m experiments.depth_figure
"""

import json
from pathlib import Path

import pandas as pd

from recbole_sancf.reporting.style import COLOURS, panels, styled

RESULTS = Path(__file__).parents[1] / "docs" / "results"
DATASETS = {"grocery-5core": "Gourmet Food", "video-games-5core": "Video Games"}
LINES = {"MLP": ("MLP", COLOURS[0], "o"), "SANCF": ("SA-NCF", COLOURS[1], "s")}

if __name__ == "__main__":
    table = pd.read_csv(RESULTS / "table2.csv")
    with styled():
        figure, axes = panels(len(DATASETS), 2, (4.2, 3.1))
        for axis, (dataset, title) in zip(axes, DATASETS.items(), strict=True):
            runs = table[table["dataset"] == dataset]
            for model, (label, colour, marker) in LINES.items():
                own = runs[runs["model"] == model]
                depths = own["options"].map(lambda options: json.loads(options)["n_layers"])
                axis.plot(depths, own["ndcg@10"], marker, color=colour, markersize=4, fillstyle="none")
                axis.plot(own["ndcg@10"].groupby(depths).mean(), color=colour, label=label)
            factorization = runs.loc[runs["model"] == "BPR", "ndcg@10"].mean()
            axis.axhline(factorization, color="black", linestyle="--", linewidth=1, label="MF-BPR")
            axis.set(title=title, xlabel="Layers", ylabel="Test NDCG@10", xticks=depths.unique())
            axis.grid()
        figure.suptitle("Lines are means, and marks are single seeds", fontsize=9)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        figure.savefig(RESULTS / "depth.png")
