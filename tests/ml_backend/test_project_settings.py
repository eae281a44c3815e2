import pytest

from aicl.errors import AiclError
from ml_backend.config.project_settings import ProjectSettings


@pytest.mark.parametrize(
    ("extra_params", "tasks", "budget"),
    [
        (None, 30, 10),
        ("", 700, 70),
        (" \n", 100_000, 200),
        ('{"budget": 0}', 700, 0),
        ('{"Budget": " 70 "}', 10, 70),
        ({"budget": "7%"}, 100, 7),
        ({"budget": "2,5 %"}, 1001, 26),
    ],
)
def test_budgets(extra_params, tasks, budget):
    settings = ProjectSettings.parse(extra_params)
    assert settings.budget_for(tasks) == budget
    assert ProjectSettings.parse(settings.as_extra_params()) == settings


@pytest.mark.parametrize(
    ("extra_params", "words"),
    [
        ("budget: 70", "not JSON"),
        ("[" * 100_000, "not JSON"),
        (" " * 300_000, "longer than"),
        ("70", "must be a JSON object"),
        ('{"budgte": 70}', "no setting 'budgte'; choose from target, .*budget"),
        *[(f'{{"budget": {value}}}', "budget: must be a count") for value in ("-1", "0.1", "true", '"101%"', "[]")],
        ('{"spend_cap": NaN}', "spend_cap"),
        ('{"lmm_share": 30}', "lmm_share"),
        ('{"prompting": "best"}', "simtopkpc"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_extra_params_name_the_cause(extra_params, words):
    with pytest.raises(AiclError, match=words):
        ProjectSettings.parse(extra_params)


def test_changes_keep_the_rest_and_can_restore_defaults():
    settings = ProjectSettings.parse({"budget": 5, "neighbours": 2, "descriptions": {"a": "A", "b": "B"}})
    changed = settings.changed({"neighbours": None, "prompting": "TopKPR", "descriptions": {"a": "", "c": "C"}})
    assert changed == ProjectSettings.parse({"budget": 5, "prompting": "topkpr", "descriptions": {"b": "B", "c": "C"}})
