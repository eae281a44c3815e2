"""The benchmarks' tables."""

from collections.abc import Iterator, Mapping, Sequence

from rich.table import Table

from ml_backend.cli.display import plain
lazy from aicl.bench.summary import Summary

HEADINGS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "macro_f1": "Macro F1",
    "calibration_error": "Calib. error",
    "score_gap": "Score gap",
    "classes_found": "Classes",
    "ce_cs": "CE x CS",
}
WITH_INTERVAL = ("accuracy", "balanced_accuracy", "macro_f1")


def accuracy_tables(summaries: Sequence[Summary]) -> Iterator[Table]:
    for dataset in dict.fromkeys(summary.dataset for summary in summaries):
        rows = sorted((summary for summary in summaries if summary.dataset == dataset), key=lambda row: row.budget)
        names = [name for name in HEADINGS if any(name in row.means for row in rows)]
        table = _table(dataset, "Labels", "Method", *(HEADINGS[name] for name in names))
        for row in rows:
            table.add_row(str(row.budget), plain(row.method), *(_cell(row, name) for name in names))
        yield table
        if labels := [name for name in rows[0].means if name.startswith("f1:")]:
            ours = [row for row in rows if row.method == rows[0].method]
            table = _table(f"{dataset}: F1 of {rows[0].method}", "Class", *(f"{row.budget} labels" for row in ours))
            for label in labels:
                table.add_row(plain(label.removeprefix("f1:")), *(_cell(row, label) for row in ours))
            yield table


def figures_table(title: str, heading: str, rows: dict[str, dict[str, float]]) -> Table:
    table = _table(title, heading, *next(iter(rows.values())))
    for name, figures in rows.items():
        table.add_row(plain(name), *(f"{value:.1f}" for value in figures.values()))
    return table


def measures_table(title: str, figures: Mapping[str, object]) -> Table:
    table = _table(title.replace("_", " ").capitalize())
    table.show_header = False
    for name, value in figures.items():
        table.add_row(name.replace("_", " "), str(value))
    return table


def _table(title: str, *headings: str) -> Table:
    return Table(*headings, title=plain(title, "bold"), title_justify="left", box=None, pad_edge=False)


def _cell(row: Summary, name: str) -> str:
    if name not in row.means:
        return ""
    margin = f" ±{row.margins[name]:.1f}" if name in WITH_INTERVAL and row.margins else ""
    return f"{row.means[name]:.{2 if name == 'ce_cs' else 1}f}{margin}"
