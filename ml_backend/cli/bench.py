"""`aicl bench`: measurements on a labelled data set. They need neither Label Studio nor the backend."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import Progress, track
from rich.table import Table

from aicl.encoders.presets import EncoderSpec
from aicl.strategies import Depth
from ml_backend.cli.arguments import AsJson
from ml_backend.cli.display import console, plain
from ml_backend.environment import Environment

if TYPE_CHECKING:
    from aicl.bench.subject import Subject

app = typer.Typer(help="Measure the method on a labelled data set.", no_args_is_help=True)
progress_console = Console(stderr=True)

DATASET = typer.Argument(exists=True, help="A folder of class folders, or a folder with labels.csv, or a CSV.")
EncoderName = Annotated[str, typer.Option(help="A preset, or open_clip:ARCHITECTURE/WEIGHTS, or timm:NAME.")]
Limit = Annotated[int | None, typer.Option(min=2, help="Use only this many rows, from the top.")]


@app.command()
def shift(
    dataset: Annotated[Path, DATASET],
    encoder: EncoderName = "clip",
    depth: Depth = Depth.HEAD,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Leave out each domain in turn, and give the nearest example's accuracy on it before and after retraining."""
    from aicl.bench.shift import leave_domains_out
    from aicl.cci.training import RECIPES

    subject = embedded(dataset, encoder, limit, needs_domains=True)
    results = leave_domains_out(subject, RECIPES[depth])
    _show_by_domain(results, len(subject.dataset.domains()), "Left out", as_json)


@app.command()
def stream(
    dataset: Annotated[Path, DATASET],
    budget: Annotated[int, typer.Option(min=1)] = 70,
    seeds: Annotated[int, typer.Option(min=1)] = 5,
    encoder: EncoderName = "clip-dino",
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Import one domain after another, and give the vote's accuracy on the last for each way to spend the budget."""
    from aicl.bench.shift import stream_domains

    subject = embedded(dataset, encoder, limit, needs_domains=True)
    results = (result for seed in range(seeds) for result in stream_domains(subject, budget, seed))
    _show_by_domain(results, seeds * len(subject.dataset.domains()), "Imported last", as_json)


def embedded(path: Path, encoder: str, limit: int | None, skip: int = 0, needs_domains: bool = False) -> "Subject":
    from threadpoolctl import threadpool_limits

    from aicl.bench.datasets import Dataset
    from aicl.bench.subject import Subject
    from aicl.folder import FileEmbedder

    threadpool_limits(1, user_api="blas")
    dataset, environment, spec = Dataset.read(path, limit, skip), Environment.read(), EncoderSpec.parse(encoder)
    if needs_domains:
        dataset.domains()
    embedder = FileEmbedder(spec, environment.device, cache=environment.data_folder / "bench")
    with Progress(console=progress_console, transient=True) as bar:
        step = bar.add_task("Embedding", total=len(dataset.rows) * len(spec.models))
        return Subject.embed(dataset, embedder, lambda count: bar.advance(step, count))


def _show_by_domain(results: Iterable[tuple[str, dict[str, float]]], total: int, heading: str, as_json: bool) -> None:
    runs = defaultdict(list)
    for domain, figures in track(results, "Measuring", total, console=progress_console, transient=True):
        runs[domain].append(figures)
    domains = {domain: _means(figures) for domain, figures in runs.items()}
    means = _means(list(domains.values()))
    if as_json:
        print(json.dumps({**means, "domains": domains}, indent=2))
        return
    table = Table(heading, *means, box=None, caption="percent right", caption_justify="left")
    for name, figures in [*domains.items(), ("mean", means)]:
        table.add_row(plain(name), *(f"{value:.1f}" for value in figures.values()))
    console.print(table)


def _means(runs: list[dict[str, float]]) -> dict[str, float]:
    return {name: round(fmean(run[name] for run in runs), 2) for name in runs[0]}
