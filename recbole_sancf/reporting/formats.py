"""Tables as plain text, Markdown and LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Callable

from tabulate import tabulate

from recbole_sancf.reporting.tables import Cell, Table

MARKS = {"better": "▲", "worse": "▼", "": ""}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma sigma "
    "tau upsilon phi chi psi omega"
)
_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*`"},  # these would join the line break or the sign before them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    **{chr(0x3B1 + n): rf"$\{name}$" for n, name in enumerate(_GREEK.split()) if name != "omicron"},
    "\u2113": r"$\ell$",
    "±": r"$\pm$",
    "▲": r"$\uparrow$",
    "▼": r"$\downarrow$",
}
# These fit the width of a page.
_LATEX_COLUMNS = 4
_LATEX_NAME_LENGTH = 22


def as_text(table: Table) -> str:
    body = _laid_out(table, lambda cell: cell.text, str, "simple")
    return "\n\n".join([table.title, body, "\n".join(table.notes)])


def as_markdown(table: Table, level: int) -> str:
    def cell(cell: Cell) -> str:
        return ["{}", "**{}**", "<ins>{}</ins>"][cell.place].format(markdown(cell.text))

    parts = [f"{'#' * level} {markdown(table.title)}", _laid_out(table, cell, markdown, "pipe")]
    return "\n\n".join([*parts, " ".join(map(markdown, table.notes))]).rstrip()


def markdown(text: str) -> str:
    """Also breaks up what would become a link or an emoji by itself."""
    specials = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|@(?=\D)"
    return re.sub(specials, r"\\\g<0>", " ".join(text.split()))


def _laid_out(table: Table, cell: Callable[[Cell], str], escape: Callable[[str], str], style: str) -> str:
    rows = [
        [f"{cell(c)}{' ± ' if c.spread else ''}{c.spread} {MARKS[c.verdict]}".strip() for c in row]
        for row in table.rows
    ]
    return tabulate(rows, list(map(escape, table.headings)), style, disable_numparse=True)


def as_latex(table: Table) -> str:
    """A wide table goes on in a second block."""

    def cell(cell: Cell) -> str:
        text = ["{}", r"\textbf{{{}}}", r"\underline{{{}}}"][cell.place].format(_latex(cell.text))
        if len(cell.text) > _LATEX_NAME_LENGTH:
            text = rf"\parbox[t]{{11em}}{{\raggedright\hangindent=1em {text}\strut}}"
        spread = rf"{{\tiny$\,\pm${cell.spread}}}" if cell.spread else ""
        return text + spread + _latex(MARKS[cell.verdict])

    blocks = []
    for start in range(1, len(table.headings), _LATEX_COLUMNS):
        shown = [0, *range(start, len(table.headings))[:_LATEX_COLUMNS]]
        headings = [
            r"\shortstack[l]{" + r"\\".join(map(_latex, table.headings[i].split(", "))) + "}" for i in shown
        ]
        lines = [" & ".join(cell(row[i]) for i in shown) + r" \\" for row in table.rows]
        begin = rf"\begin{{tabular}}{{@{{}}{'l' * len(shown)}@{{}}}}"
        head = [begin, r"\toprule", " & ".join(headings) + r" \\", r"\midrule"]
        blocks.append("\n".join([*head, *lines, r"\bottomrule", r"\end{tabular}"]))
    caption = _latex(" ".join([f"{table.title}.", *table.notes, "The best is bold, the second underlined."]))
    style = r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"
    begin = "\n".join([r"\begin{table}", style, rf"\caption{{{caption}}}\smallskip"])
    return "\n".join([begin, "\n\n\\medskip\n".join(blocks), r"\end{table}"])


def _latex(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_LATEX))
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # two would become a dash or a quote
