"""Tables as plain text, Markdown and LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Callable
from itertools import accumulate, batched, pairwise, zip_longest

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
_LATEX_COLUMNS = 8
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
        for row in [*table.rows, *filter(None, [table.footer])]
    ]
    headings = [
        f"{group} {heading}".strip()
        for group, heading in zip_longest(table.groups, table.headings, fillvalue="")
    ]
    return tabulate(rows, list(map(escape, headings)), style, disable_numparse=True)


def as_latex(table: Table, label: str) -> str:
    """A wide table goes on in a further block, and a block that is still too wide shrinks."""
    notes = [
        *table.notes,
        *["The best is bold, the second underlined."] * any(c.place for row in table.rows for c in row),
    ]
    caption = _latex(" ".join([f"{table.title}.", *notes]))
    head = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        rf"\caption{{{caption}}}\label{{tab:{label}}}",
    ]
    head.append(r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\smallskip")
    blocks = "\n\n\\medskip\n".join(_latex_block(table, [0, *columns]) for columns in _blocks(table))
    return "\n".join([*head, blocks, r"\end{table}", ""])


def _blocks(table: Table) -> list[list[int]]:
    """The columns of each. A group stays together if it can."""
    blocks: list[list[int]] = [[]]
    start = 1
    for _, span in table.spans()[1:] or [("", len(table.headings) - 1)]:
        for columns in batched(range(start, start + span), _LATEX_COLUMNS):
            if len(blocks[-1]) + len(columns) > _LATEX_COLUMNS:
                blocks.append([])
            blocks[-1] += columns
        start += span
    return blocks


def _latex_block(table: Table, shown: list[int]) -> str:
    def line(cells: list[Cell]) -> str:
        return " & ".join(_latex_cell(cells[at]) for at in shown) + r" \\"

    lines = [
        rf"\begin{{tabular}}{{@{{}}l{('l' if table.footer else 'r') * (len(shown) - 1)}@{{}}}}",
        r"\toprule",
    ]
    if spans := table.spans(shown)[1:]:
        ends = list(accumulate((span for _, span in spans), initial=1))
        lines.append(
            "".join(rf" & \multicolumn{{{span}}}{{c}}{{{_latex(name)}}}" for name, span in spans) + r" \\"
        )
        lines.append("".join(rf"\cmidrule(lr){{{end + 1}-{last}}}" for end, last in pairwise(ends)))
    stacked = (r"\\".join(map(_latex, table.headings[at].split(", "))) for at in shown)
    lines += [" & ".join(rf"\shortstack{{{heading}\strut}}" for heading in stacked) + r" \\", r"\midrule"]
    lines += map(line, table.rows)
    lines += [r"\midrule", line(table.footer)] if table.footer else []
    fitted = (
        r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"
    )
    return "\n".join([r"\sbox0{%", *lines, r"\bottomrule", r"\end{tabular}}%", fitted])


def _latex_cell(cell: Cell) -> str:
    text = ["{}", r"\textbf{{{}}}", r"\underline{{{}}}"][cell.place].format(_latex(cell.text))
    if len(cell.text) > _LATEX_NAME_LENGTH:
        text = rf"\parbox[t]{{11em}}{{\raggedright\hangindent=1em {text}\strut}}"
    elif re.fullmatch(r"-[\d.]+%?", cell.text):
        text = text.replace("-", "$-$")
    spread = rf"{{\tiny$\,\pm${cell.spread}}}" if cell.spread else ""
    return text + spread + _latex(MARKS[cell.verdict])


def _latex(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_LATEX))
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # two would become a dash or a quote
