"""The manual's examples run as written and print what is shown, and its links lead somewhere."""

import os
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.commands import run_python
from tests.platforms import needs_posix

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """A page's Python blocks and `nearkin` commands, in order, as one script."""
    steps = []
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            steps.append(f"exec({code!r}, page)")
        else:
            commands = [
                line for line in code.replace("\\\n", " ").splitlines() if line.startswith("nearkin ")
            ]
            steps += [f"subprocess.run({command!r}, shell=True, check=True)" for command in commands]
    return steps


def outputs_shown(page):
    """The text blocks that come straight after an example, and so show part of what it prints."""
    return re.findall(r"^```\n\n```text\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
@needs_posix  # the commands are written for its shell
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = "\n".join(["import subprocess", "page = {'__name__': '__main__'}", *examples(page)])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # A model may have cautions about the small example tables, which a reader would see too.
    filters = os.environ["PYTHONWARNINGS"] + ",default::UserWarning"
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg", "PYTHONWARNINGS": filters}
    done = run_python("-c", script, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    for shown in outputs_shown(page):
        assert shown in done.stdout


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "ARCHITECTURE.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", ["nearkin", "nearkin.sas", "nearkin.distributed"])
def test_the_reference_has_every_public_name(module):
    reference = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "api").glob("*.rst"))
    listed = re.findall(rf"^\.\. auto\w+:: {module}\.(\w+)", reference, re.M)
    left_to_scikit_learn = re.findall(r"`(\w+)`", reference)
    assert set(import_module(module).__all__) - {*listed, *left_to_scikit_learn} == set()
