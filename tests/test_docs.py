import re
from pathlib import Path

from ml_backend.environment import Environment
from ml_backend.project_settings import ProjectSettings
from tests.support.drawings import drawing

DOCS = Path(__file__).parents[1] / "docs"


def test_every_setting_and_variable_is_documented():
    for page, names in (
        ("guide.md", ProjectSettings.model_fields),
        ("operations.md", [field.alias for field in Environment.model_fields.values()]),
    ):
        assert [name for name in names if f"`{name}`" not in (DOCS / page).read_text()] == []


def test_the_library_example(tmp_path, monkeypatch, capsys):
    (tmp_path / "images").mkdir()
    for seed in range(20):
        (tmp_path / "images" / f"{('disc', 'square')[seed % 2]}-{seed}.png").write_bytes(
            drawing(seed, seed % 2, not seed % 2)
        )
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", (DOCS / "method.md").read_text(), re.DOTALL)

    exec(example, {"input": lambda prompt: re.search("disc|square", prompt)[0]})

    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [label in file for file, label, _ in printed] == [True] * 20
