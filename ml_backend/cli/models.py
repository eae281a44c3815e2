"""The commands that take a model out of a project, and label new images with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from aicl.errors import AiclError
from aicl.io.files import name_under
from ml_backend.cli.arguments import ProjectId
from ml_backend.cli.display import progress_bar
from ml_backend.cli.label_files import print_by_cause
from ml_backend.cli.outputs import save_reply, written_whole
from ml_backend.client import Backend
lazy from aicl.folder import images_in
lazy from aicl.model import Model
lazy from aicl.portable.prediction_table import write_predictions
lazy from aicl.portable.task_table import tasks_in_table
lazy from aicl.portable.tasks import Prediction, Task

app = typer.Typer()


@app.command()
def export_model(
    project_id: ProjectId,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="Such as lesions.aicl.")],
) -> None:
    """Write what the project has learnt as one file, for `predict`. It holds no image or address."""
    backend = Backend()
    backend.read_labels(project_id)
    with backend.stream("GET", f"/{project_id}/model") as reply, written_whole(output) as made:
        save_reply(reply, made)
    print(f"Wrote {output}. `aicl predict {output} FOLDER --output labels.csv` labels new images with it.")


@app.command()
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", dir_okay=False, help="From `export-model`.")],
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Its subfolders are included.")],
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="A .csv file.")],
    table: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For tasks with several images or a question: a CSV row each."),
    ] = None,
    device: Annotated[
        str | None, typer.Option(envvar="AICL_DEVICE", help="cpu, cuda, cuda:N or mps. Default: the best there is.")
    ] = None,
) -> None:
    """Label a folder of images with an exported model. It needs no backend or Label Studio."""

    if output.suffix.lower() != ".csv" or (table and table.resolve() == output.resolve()):
        raise AiclError("Give --output a file name of its own that ends in .csv.")
    model = Model.load(model_file)
    tasks, counts, skipped = _tasks(model, folder, table), Counter[str](), defaultdict[str, list[str]](list)

    def skip(file: Path, fault: str) -> None:
        skipped[fault].append(name_under(folder, file))
        counts["skipped"] += 1

    def counted() -> Iterator[Prediction]:
        with progress_bar() as show:
            show("Loading the encoder", 0, len(tasks))
            for prediction in model.predict_tasks(tasks, skip, device):
                counts.update(rows=1, unfamiliar=prediction.unfamiliar)
                show("Predicting", counts["rows"] + counts["skipped"], len(tasks))
                yield prediction

    # Without the byte-order mark, Excel reads the file in the local code page.
    with written_whole(output) as made, made.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        write_predictions(counted(), model.questions, folder, file)
        if not counts["rows"]:
            fault, names = next(iter(skipped.items()))
            raise AiclError(f"No image in {folder} can be read. {names[0]}: {fault}.")
    print_by_cause("Skipped", skipped, most=len(tasks))
    print(f"Wrote {output}: {counts['rows']:,} rows, of which {counts['unfamiliar']:,} are marked as unfamiliar.")


def _tasks(model: Model, folder: Path, table: Path | None) -> list[Task]:

    if table:
        return tasks_in_table(table, folder, model.embedding)
    if not model.takes_single_images:
        raise AiclError(
            "This model's tasks have several images, or a question. Add --table with a CSV file that has a row for "
            f"each task, and the columns {', '.join(model.embedding.fields)}."
        )
    return [Task([[file]]) for file in images_in(folder)]
