"""Means over seeds, with intervals."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from scipy.stats import sem, t

from aicl.bench.metrics import Figures

ALL_DATASETS = "mean"


@dataclass(frozen=True)
class Run:
    dataset: str
    method: str
    budget: int
    seed: int
    figures: Figures


@dataclass(frozen=True)
class Summary:
    dataset: str
    method: str
    budget: int
    means: Figures
    margins: Figures
    """Half the width of each mean's 95% interval over the seeds; empty with one seed."""


def summarise(runs: Iterable[Run]) -> list[Summary]:
    """One for each data set, method and budget, and one more for the mean if a method ran on several data sets."""
    runs = list(runs)
    datasets = {run.dataset for run in runs}
    by_seed = defaultdict(list)
    for run in runs:
        by_seed[run.method, run.budget, run.seed].append(run.figures)
    for (method, budget, seed), figures in by_seed.items():
        if len(figures) == len(datasets) > 1:
            runs.append(Run(ALL_DATASETS, method, budget, seed, mean_figures(figures)))

    groups = defaultdict(list)
    for run in runs:
        groups[run.dataset, run.method, run.budget].append(run.figures)
    return [Summary(*key, mean_figures(seeds), _margins(seeds)) for key, seeds in groups.items()]


def mean_figures(runs: list[Figures]) -> Figures:
    """Of the figures that every run has."""
    return {name: round(fmean(run[name] for run in runs), 3) for name in runs[0] if all(name in run for run in runs)}


def _margins(seeds: list[Figures]) -> Figures:
    if len(seeds) < 2:
        return {}
    factor = t.ppf(0.975, len(seeds) - 1)
    return {name: round(float(factor * sem([run[name] for run in seeds])), 3) for name in mean_figures(seeds)}
