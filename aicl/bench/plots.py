"""The accuracy benchmark's pictures, as PNG files."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from aicl.bench.accuracy import OURS, Trial
from aicl.bench.metrics import reliability
from aicl.bench.summary import Summary
from aicl.cci.training import RECIPES
from aicl.strategies import Depth
from aicl.views import RETRAINED_VIEW

# Methods in one chart.
MOST_LINES = 10
# Images in one scatter plot.
MOST_POINTS = 2000
# Charts side by side.
COLUMNS = 4
# The width and height of each.
PANEL_INCHES = 3.6


def draw_all(folder: Path, summaries: Sequence[Summary], trials: dict[str, list[Trial]]) -> list[Path]:
    """`trials` has each data set's trials at the largest budget."""
    figures = {"accuracy": _accuracy(summaries), "reliability": _reliability(trials), "tsne": _tsne(trials)}
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=100)
    return [folder / f"{name}.png" for name in figures]


def _panels(titles: Sequence[str], columns: int = COLUMNS, legend_inches: float = 0) -> tuple[Figure, Iterator[Axes]]:
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure((PANEL_INCHES * columns + legend_inches, PANEL_INCHES * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number) for number in range(1, len(titles) + 1)]
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(title, parse_math=False)
    return figure, iter(panels)


def _accuracy(summaries: Sequence[Summary]) -> Figure:
    datasets = list(dict.fromkeys(summary.dataset for summary in summaries))
    methods = list(dict.fromkeys(summary.method for summary in summaries))[:MOST_LINES]
    figure, panels = _panels(datasets, legend_inches=3)
    for dataset, panel in zip(datasets, panels, strict=True):
        for method in methods:
            points = [s for s in summaries if (s.dataset, s.method) == (dataset, method)]
            panel.errorbar(
                [point.budget for point in points],
                [point.means["accuracy"] for point in points],
                [point.margins.get("accuracy", 0) for point in points],
                label=method,
                marker="o",
                markersize=3,
                elinewidth=0.5,
                linewidth=2.5 if method.startswith(OURS) else 1,
            )
        panel.set(xlabel="expert labels", ylabel="accuracy (%)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def _reliability(trials: dict[str, list[Trial]]) -> Figure:
    figure, panels = _panels(list(trials))
    for seeds, panel in zip(trials.values(), panels, strict=True):
        outcomes = [(trial.ours(), trial.subject) for trial in seeds]
        scores = np.concatenate([outcome.scores for outcome, _ in outcomes if outcome.scores is not None])
        shares, means, accuracies = reliability(scores, np.concatenate([o.right(subject) for o, subject in outcomes]))
        panel.plot([0, 1], [0, 1], ":", color="grey")
        panel.scatter(means, accuracies, s=10 + 600 * shares, alpha=0.7)
        panel.set(xlabel="score (area: share of the images)", ylabel="share right")
    return figure


def _tsne(trials: dict[str, list[Trial]]) -> Figure:
    """Of the first seed. CCI is trained on the picks alone; the colours are the data set's own labels."""
    figure, panels = _panels([f"{name}, {when} CCI" for name in trials for when in ("before", "after")])
    for trial, *_ in trials.values():
        subject, question = trial.subject, trial.subject.dataset.question
        retrained = subject.retrained(dict(trial.vote.examples), RECIPES[Depth.HEAD])[RETRAINED_VIEW]
        colours = [question.classes.index(row.label[0]) for row in subject.dataset.rows[:MOST_POINTS]]
        palette = colormaps["tab10" if len(question.classes) <= 10 else "tab20"]
        for vectors in (subject.embedding[:MOST_POINTS], retrained[:MOST_POINTS]):
            points = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), random_state=0).fit_transform(vectors)
            panel = next(panels)
            panel.scatter(points[:, 0], points[:, 1], color=palette(np.array(colours) % palette.N), s=5)
            panel.set(xticks=[], yticks=[])
    return figure
