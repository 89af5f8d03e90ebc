import base64
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import recbole_sancf
from recbole_sancf.reporting.formats import as_markdown
from recbole_sancf.reporting.tables import Cell, Table

NAMES = ["<script>alert(1)</script>", "=1+1", r"[a_b] & $x^2$ \z 5%", "_c_ | **d** #{~} --éβ"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.images, self.inside = set(), [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.inside = True
        self.images += [value for name, value in attributes if name in ("src", "href")]

    def handle_endtag(self, tag):
        self.inside &= tag not in ("td", "th")

    def handle_data(self, text):
        if self.inside:
            self.rows[-1][-1] += text


def rendered(markdown):
    return Page(MarkdownIt().enable(["table", "strikethrough"]).render(markdown))


@pytest.fixture(scope="module")
def study(tastes, tmp_path_factory):
    models = dict(
        zip(NAMES, ["Pop", "EASE", "BPR", {"model": "GMF", "vary.embedding_size": [2, 4]}], strict=True)
    )
    datasets = {"<i>x</i> & y_": {"dataset": "tastes", "data_path": tastes["data_path"]}}
    folder = tmp_path_factory.mktemp("study")
    options = {"epochs": 2, "eval_step": 1, "seeds": 2, "both_rankings": True, "use_gpu": False, "workers": 1}
    return recbole_sancf.compare(models=models, datasets=datasets, output_dir=folder, **options)


def test_the_report_holds_its_figures_and_keeps_names_as_text(study):
    page = Page((study.path / "report.html").read_text("utf-8"))
    assert not page.tags & {"script", "i", "link"}
    assert [row[0] for row in page.rows[4:9]] == study.results["name"].unique().tolist()
    best = study.summary.query("ranking == 'sampled' and metric == 'ndcg@10'").nlargest(2, "mean")
    assert page.rows[1][2:5] == [*best["name"], f"{best['mean'].max():.4f}"]
    assert len(page.images) == 6
    for image in page.images:
        assert image.startswith("data:image/svg+xml;base64,")
    svg = ElementTree.fromstring(base64.b64decode(page.images[0].split(",")[1]))
    assert set(NAMES[:3]) <= set(svg.itertext())


def test_markdown_and_csv_keep_names_as_text(study):
    page = rendered((study.path / "table.md").read_text("utf-8"))
    assert [row[0] for row in page.rows[1:6]] == study.results["name"].unique().tolist()
    assert not page.tags & {"script", "i", "em"}
    for name in ("results.csv", "summary.csv"):
        assert "'=1+1" in set(pd.read_csv(study.path / name)["name"])


@given(st.text("ab_*`[]()<>|\\&#~$!:/@.- ", min_size=1).map(lambda text: " ".join(text.split())).filter(len))
def test_any_name_survives_markdown(name):
    page = rendered(as_markdown(Table("title", ["Model", "x"], [[Cell(name), Cell("1")]], []), 2))
    assert page.rows[1] == [name, "1"]
    assert page.tags <= {"h2", "table", "thead", "tbody", "tr", "th", "td"}


def test_latex_marks_the_best_and_the_second(study):
    tex = (study.path / "table.tex").read_text("utf-8")
    means = study.summary.query("ranking == 'sampled' and metric == 'hit@10'")["mean"]
    best, second = (f"{mean:.4f}" for mean in means.nlargest(2))
    first_column = [line.split(" & ")[1] for line in tex.partition(r"\midrule")[2].splitlines()[1:6]]
    assert re.findall(r"\\textbf\{(.*?)\}", "".join(first_column)) == [best]
    assert re.findall(r"\\underline\{(.*?)\}", "".join(first_column)) == [second]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(study):
    for name in ("table", "costs", "datasets"):
        shutil.copy(study.path / f"{name}.tex", ".")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        r"\input{table}\input{costs}\input{datasets}\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper"], capture_output=True
    )
    assert done.returncode == 0, Path("paper.log").read_text()
