"""A run's main figures as LaTeX tables."""

import re

from bbfdask.report.summary import Metrics, drawn_over
from bbfdask.report.tables import Cell, evaluation_lists, main_cost, short_table

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "-": "-{}",
}  # fmt: skip


def latex(text: str) -> str:
    r"""Return `text` so that LaTeX prints it. A character that its usual fonts lack becomes its code.

    >>> print(latex("50%_é一"))
    50\%\_éU+4E00
    """
    printable = re.sub(r"[^ -~À-ÏÑ-Ýß-ïñ-ýÿ]", lambda found: f"U+{ord(found[0]):04X}", text)
    return "".join(_LATEX.get(char, char) for char in printable)


def _latex_cell(cell: Cell) -> str:
    value = rf"\textbf{{{cell.value}}}" if cell.is_best else cell.value.replace("-", "--")
    spread, interval = (
        cell.spread and rf" $\pm$ {cell.spread}",
        cell.interval and rf" {{\scriptsize [{cell.interval}]}}",
    )
    return value + spread + interval


def _latex_table(name: str, found: Metrics, metrics: Metrics) -> str:
    columns = short_table(found["systems"], main_cost(metrics))
    rows = [
        [latex(system) + (r"$^\dagger$" if system in metrics["pretrained"] else ""), *map(_latex_cell, cells)]
        for system, *cells in zip(found["systems"], *columns.values(), strict=True)
    ]
    caption = [
        f"Results on {latex(name)}: {found['speakers']:,} speakers, {found['targets']:,} target and "
        f"{found['nontargets']:,} nontarget trials. Lower is better, and the best is bold."
    ]
    if (n_seeds := len(metrics["seeds"])) > 1:
        caption.append(rf"Means $\pm$ standard deviations over {n_seeds} seeds.")
    if any(cell.interval for cell in columns["EER (%)"]):
        caption.append(
            rf"Brackets are 95\% intervals over {drawn_over(found)}" + (" and seeds." if n_seeds > 1 else ".")
        )
    if metrics["pretrained"].keys() & found["systems"].keys():
        caption.append(r"$^\dagger$Pretrained.")
    if metrics["allowed_overlap"]:
        caption.append("The lists overlap, so the figures are too good.")
    if metrics["note"]:
        caption.append(latex(metrics["note"]))
    head, *body = (" & ".join(row) + r" \\" for row in [["System", *map(latex, columns)], *rows])
    return "\n".join(
        [
            r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{' '.join(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule",
            r"\end{tabular}", r"\end{table}", "",
        ]
    )  # fmt: skip


def latex_tables(metrics: Metrics) -> str:
    """Return the text of results.tex, which has a table for each list but the development list."""
    lists = evaluation_lists(metrics)
    tables = [_latex_table(name, found, metrics) for name, found in lists.items() if found["systems"]]
    return "\n".join([r"% To \input in a document that has \usepackage{booktabs}.", *tables])
