import csv
import io

import pytest

from label_config import template
from ml_backend.environment import Environment
from ml_backend.export import csv_pieces
from ml_backend.services import Services


@pytest.mark.parametrize(
    ("name", "cell"),
    [("=1+1", "'=1+1"), (" @SUM(A1)", "' @SUM(A1)"), ("-2+3", "'-2+3"), ("-1", "-1"), ("+", "+"), ('a,"b"', 'a,"b"')],
)
def test_no_cell_is_a_formula_and_plain_names_are_left_alone(tmp_path, name, cell):
    services = Services(Environment(AICL_HOME=tmp_path, LABEL_STUDIO_API_KEY="unused"))
    services.store.projects.record_setup(1, 1, "{}")
    services.store.projects.update(1, config=template("single_choice", [name, "other"]))
    row = {"id": 5, "project_id": 1, "address": name, "text": "", "domain": "", "wave": 0, "source": "none"}
    flags = {"skipped": False, "closed": False, "has_evidence": False, "prediction_count": 1}
    services.store.tasks.mirror([row | flags | {"predicted": {"label": (name,)}, "score": 0.75}])

    rows = list(csv.reader(io.StringIO("".join(csv_pieces(services.store, services.setup(1))))))

    assert rows == [["task_id", "image", "label", "score", "source"], ["5", cell, cell, "0.75", "model"]]
