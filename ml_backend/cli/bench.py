"""`aicl bench`: measurements on a labelled data set. They need neither Label Studio nor the backend."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, track
lazy from threadpoolctl import threadpool_limits

from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError
from aicl.strategies import Depth
from ml_backend.cli.arguments import AsJson
from ml_backend.cli.bench_display import accuracy_tables, figures_table, measures_table
from ml_backend.cli.display import console
from ml_backend.cli.setting_options import changes_in
from ml_backend.config.environment import Environment
from ml_backend.config.project_settings import ProjectSettings
lazy from aicl.audit.target import Target
lazy from aicl.bench.accuracy import Programme, Trial
lazy from aicl.bench.asking import Asker
lazy from aicl.bench.certification import assess
lazy from aicl.bench.datasets import Dataset
lazy from aicl.bench.finish import compare
lazy from aicl.bench.metrics import measure
lazy from aicl.bench.plots import draw_all
lazy from aicl.bench.shift import leave_domains_out, stream_domains
lazy from aicl.bench.subject import Subject
lazy from aicl.bench.summary import Run, mean_figures, summarise
lazy from aicl.cci.training import RECIPES
lazy from aicl.folder import FileEmbedder
lazy from aicl.lmm.caps import Caps
lazy from aicl.lmm.client import Lmm
lazy from ml_backend.bench.speed import comparisons

app = typer.Typer(help="Measure the method on a labelled data set.", no_args_is_help=True)
progress_console = Console(stderr=True)

DATASET = typer.Argument(exists=True, help="A folder of class folders, or a folder with labels.csv, or a CSV.")
EncoderName = Annotated[str, typer.Option(help="A preset, or open_clip:ARCHITECTURE/WEIGHTS, or timm:NAME.")]
Seeds = Annotated[int, typer.Option(min=1, help="Runs to average over.")]
Budget = Annotated[int, typer.Option(min=1, help="Expert labels.")]
Limit = Annotated[int | None, typer.Option(min=2, help="Use only this many rows, from the top.")]


@app.command()
def accuracy(
    datasets: Annotated[list[Path], DATASET],
    budget: Annotated[list[int], typer.Option(min=1, help="Expert labels; repeat it to compare budgets.")] = [20, 70],  # noqa: B006
    seeds: Seeds = 5,
    encoder: Annotated[list[str], typer.Option(help="Repeat it to compare encoders.")] = ["clip-dino"],  # noqa: B006
    limit: Limit = None,
    skip: Annotated[int, typer.Option(min=0, help="Leave out this many rows from the top first.")] = 0,
    wrong_labels: Annotated[float, typer.Option(min=0, max=1, help="The share that the expert gets wrong.")] = 0,
    peers: Annotated[bool, typer.Option("--peers", help="Also run scikit-activeml's strategies.")] = False,
    grid: Annotated[bool, typer.Option("--grid", help="Also run the papers' grid of methods.")] = False,
    ablations: Annotated[bool, typer.Option("--ablations", help="Also run the papers' ablations.")] = False,
    spend_cap: Annotated[float, typer.Option(min=0, help="In US dollars, if AICL_LMM is set.")] = 5,
    request_cap: Annotated[int, typer.Option(min=0, help="For an LMM whose price is unknown.")] = 2000,
    plots: Annotated[Path | None, typer.Option(file_okay=False, help="A folder to draw plots in.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play the expert with a data set's labels, and score the pre-annotations of the other images."""
    if (peers and not find_spec("skactiveml")) or (plots and not find_spec("matplotlib")):
        raise AiclError("--peers and --plots need the bench extra. In the checkout, run: pip install '.[bench]'")

    if plots:
        plots.mkdir(parents=True, exist_ok=True)
    programme = Programme(peers, grid, ablations, wrong_labels, _asker(spend_cap, request_cap))
    runs, largest, budgets = [], defaultdict(list), sorted(set(budget))
    for path, name in product(dict.fromkeys(datasets), encoder):
        subject = embedded(path, name, limit, skip)
        title = subject.dataset.name if sum(other.name == path.name for other in set(datasets)) == 1 else str(path)
        if budgets[-1] >= len(subject):
            raise AiclError(
                f"A budget of {budgets[-1]} leaves none of {title}'s {len(subject)} images. Lower --budget."
            )
        for size, seed in track(list(product(budgets, range(seeds))), title, console=progress_console, transient=True):
            trial = Trial(subject, size, seed, programme)
            for method, run in trial.methods():
                label = f"{method} ({name})" if len(encoder) > 1 else method
                runs.append(Run(title, label, size, seed, measure(trial.subject, run())))
            if plots and (size, name) == (budgets[-1], encoder[0]):
                largest[title].append(trial)

    summaries, lmm = summarise(runs), programme.asker and str(programme.asker.lmm.name)
    if as_json:
        print(json.dumps({"lmm": lmm, "seeds": seeds, "results": [asdict(summary) for summary in summaries]}, indent=2))
    else:
        for table in accuracy_tables(summaries):
            console.print(table, "")
        console.print(f"Means of {seeds} seeds, with 95% intervals. LMM: {lmm or 'none'}.", markup=False)
    if (grid or ablations) and not lmm:
        progress_console.print(
            "With no LMM, the papers' methods answer with the label of the examples they would show."
        )
    if plots:
        progress_console.print(f"Drew {', '.join(map(str, draw_all(plots, summaries, largest)))}.", markup=False)


@app.command()
def audit(
    datasets: Annotated[list[Path], DATASET],
    budget: Budget = 100,
    error: Annotated[float, typer.Option(min=0.001, max=0.5, help="The most that may be wrong.")] = 0.05,
    confidence: Annotated[float, typer.Option(min=0.5, max=0.9999, help="The chance that the bound holds.")] = 0.95,
    max_labels: Annotated[int | None, typer.Option(min=1, help="The size of an audit.")] = None,
    seeds: Seeds = 5,
    audits: Annotated[int, typer.Option(min=1, help="For each seed.")] = 100,
    encoder: EncoderName = "clip-dino",
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Simulate certification, the estimate of accuracy, and the search for wrong labels."""

    figures = {}
    for path in datasets:
        subject = embedded(path, encoder, limit)
        figures[subject.dataset.name] = assess(subject, budget, seeds, audits, error, confidence, max_labels)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        console.print(figures_table("Counts, and shares in percent", "Data set", figures))


@app.command()
def finish(
    datasets: Annotated[list[Path], DATASET],
    target: Annotated[str, typer.Option(metavar="SHARE", help="How much of each set must be right.")] = "95%",
    confidence: Annotated[str, typer.Option(metavar="SHARE", help="The chance that a certificate is true.")] = "95%",
    recall: Annotated[
        list[str] | None, typer.Option(metavar="CLASS=SHARE", help="How much of a class must be found.")
    ] = None,
    seeds: Seeds = 3,
    audits: Annotated[int, typer.Option(min=0, help="For each kind of score, to count false certificates.")] = 2000,
    encoder: EncoderName = "clip-dino",
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Label each set until it is certified, and give the share that people labelled, beside PAC labelling's."""

    asked = ProjectSettings().changed(changes_in({"target": target, "confidence": confidence, "recall": recall}))
    goal, figures = Target(asked.target or 0, asked.confidence, asked.recall), {}
    for path in datasets:
        subject = embedded(path, encoder, limit)
        with progress_console.status(f"Labelling {escape(subject.dataset.name)}"):
            figures[subject.dataset.name] = compare(subject, goal, seeds, audits)
    shared = [name for name in next(iter(figures.values())) if all(name in one for one in figures.values())]
    means = {name: fmean(one[name] for one in figures.values()) for name in shared}
    if as_json:
        print(json.dumps({**means, "datasets": figures}, indent=2))
        return
    by_measure = {name: {title: one[name] for title, one in {**figures, "mean": means}.items()} for name in shared}
    console.print(figures_table("Counts, and shares in percent", "", by_measure))


@app.command()
def shift(
    dataset: Annotated[Path, DATASET],
    encoder: EncoderName = "clip",
    depth: Annotated[Depth, typer.Option(help="What is retrained.")] = Depth.HEAD,
    domain: Annotated[str | None, typer.Option(help="Leave out only this one.")] = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Leave out each domain in turn, and give the nearest example's accuracy on it before and after retraining."""

    subject = embedded(dataset, encoder, limit, needs_domains=True)
    domains = [name for name in subject.dataset.domains() if domain is None or name == domain.casefold()]
    if not domains:
        raise AiclError(f"There is no domain {domain!r}. Choose from {', '.join(subject.dataset.domains())}.")
    _show_by_domain(leave_domains_out(subject, RECIPES[depth], domains), len(domains), "Left out", as_json)


@app.command()
def stream(
    dataset: Annotated[Path, DATASET],
    budget: Budget = 70,
    seeds: Seeds = 5,
    encoder: EncoderName = "clip-dino",
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Import one domain after another, and give the vote's accuracy on the last for each way to spend the budget."""

    subject = embedded(dataset, encoder, limit, needs_domains=True)
    results = (result for seed in range(seeds) for result in stream_domains(subject, budget, seed))
    _show_by_domain(results, seeds * len(subject.dataset.domains()), "Imported last", as_json)


@app.command()
def speed(
    dataset: Annotated[Path, DATASET],
    limit: Limit = 512,
    picks: Annotated[list[int], typer.Option(min=200, help="Pool sizes for the first picks.")] = [100_000],  # noqa: B006
    label_studio: Annotated[
        bool, typer.Option("--label-studio", help="Also time the backend in a private one.")
    ] = False,
    tasks: Annotated[list[int], typer.Option(min=200, help="Project sizes for --label-studio.")] = [10_000],  # noqa: B006
    quick: Annotated[bool, typer.Option("--quick", help="Only the embedding of the data set's own images.")] = False,
    as_json: AsJson = False,
) -> None:
    """Time embedding and picking beside their plain counterparts, in one run."""
    if label_studio and not find_spec("psutil"):
        raise AiclError("--label-studio needs the bench extra. In the checkout, run: pip install '.[bench]'")

    rows, environment = {}, Environment.read()
    sizes = {"pools": [] if quick else picks, "projects": tasks if label_studio else []}
    for name, figures in comparisons(Dataset.read(dataset, limit), environment, quick, **sizes):
        rows[name] = figures
        if as_json:
            progress_console.print(f"{name}: {json.dumps(figures)}", markup=False, soft_wrap=True)
        else:
            console.print(measures_table(name, figures), "")
    if as_json:
        headline = {"embed_ratio": rows["embedding"]["ratio"], "min_cosine": rows["embedding"]["min_cosine"]}
        print(json.dumps(headline | rows, indent=2))


def embedded(path: Path, encoder: str, limit: int | None, skip: int = 0, needs_domains: bool = False) -> Subject:

    threadpool_limits(1, user_api="blas")
    dataset, environment, spec = Dataset.read(path, limit, skip), Environment.read(), EncoderSpec.parse(encoder)
    if needs_domains:
        dataset.domains()
    embedder = FileEmbedder(spec, environment.device, cache=environment.data_folder / "bench")
    with Progress(console=progress_console, transient=True) as bar:
        step = bar.add_task("Embedding", total=len(dataset.rows))
        return Subject.embed(dataset, embedder, lambda count: bar.advance(step, count))


def _asker(spend_cap: float, request_cap: int) -> Asker | None:
    environment = Environment.read()
    if (name := environment.lmm_name) is None:
        return None

    lmm = Lmm(name, environment.lmm_url, environment.lmm_timeout)
    progress_console.print(f"AICL_LMM is set, so the images go to {lmm.name}.", markup=False)
    return Asker(
        lmm, environment.data_folder / "bench" / "answers", environment.lmm_concurrency, Caps(spend_cap, request_cap)
    )


def _show_by_domain(results: Iterable[tuple[str, dict[str, float]]], total: int, heading: str, as_json: bool) -> None:

    runs = defaultdict(list)
    for domain, figures in track(results, "Measuring", total, console=progress_console, transient=True):
        runs[domain].append(figures)
    domains = {domain: mean_figures(figures) for domain, figures in runs.items()}
    means = mean_figures(list(domains.values()))
    if as_json:
        print(json.dumps({**means, "domains": domains}, indent=2))
        return
    console.print(figures_table("Percent right", heading, {**domains, "mean": means}))
