import re
import shlex
from importlib.metadata import version
from pathlib import Path

import pytest
import typer

from docs.write_reference import PAGE, reference
from ml_backend.cli.main import app
from tests.support.drawings import drawing

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_reference_is_fresh():
    assert PAGE.read_text() == reference(), "run `make reference`"


def test_the_changelog_has_this_version():
    assert f"\n## {version('label-studio-aicl')}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_commands_shown_exist_with_their_options():
    text = "\n".join(page.read_text() for page in PAGES if page != PAGE)
    shown = re.findall(r"(?:^    |`|\$ )aicl ([a-z][^`\n#]*)", text, re.MULTILINE)
    assert len(shown) > 40
    for line in shown:
        command, words = typer.main.get_command(app), shlex.split(line)
        while hasattr(command, "commands") and words:
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= options, line


@pytest.mark.torch
def test_the_library_examples(tmp_path, monkeypatch, capsys):
    (tmp_path / "images").mkdir()
    for seed in range(20):
        name = f"{('disc', 'square')[seed % 2]}-{seed}.png"
        (tmp_path / "images" / name).write_bytes(drawing(seed, seed % 2, not seed % 2))
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "library.md").read_text(), re.DOTALL)
    assert len(examples[0].strip().splitlines()) <= 10

    names = {"input": lambda prompt: re.search("disc|square", prompt)[0]}
    for example in examples:
        exec(example, names)
        printed = [line.split() for line in capsys.readouterr().out.splitlines()]
        assert [label in file for file, label, _ in printed] == [True] * 20
