"""The manual's Python examples print what is shown, and the notebook runs."""

import re
import shutil
import subprocess
import sys

import nbclient
import nbformat
import pytest
from support import CONFIGS, PROJECT, command, write

PAGES = [
    page for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")] if "import tryst" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_print_what_it_shows(page):
    """A page's `python` blocks are one program, and its `output` blocks are what that prints."""
    shutil.copytree(CONFIGS, "configs")
    program, shown = "", ""
    for language, body in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text()):
        if named := re.match(r"# (\S+\.\w+)\n", body):
            write(named[1], body)
        elif language == "python":
            program += body
        elif language == "output":
            shown += body
    ran = subprocess.run(
        [sys.executable, write("page.py", program)], capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.split() == shown.split(), ran.stdout


def test_the_notebook_goes_from_arrivals_to_a_decision():
    shutil.copytree(CONFIGS / "clinic", "configs/clinic")
    shutil.copytree(PROJECT / "examples", "examples", ignore=shutil.ignore_patterns("target"))
    notebook = nbformat.read("examples/staffing.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": "examples"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    forms = [form for output in outputs for form in output.get("data", {})]
    assert forms.count("image/png") >= 2 and "image/svg+xml" in forms
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert outputs[-1]["text"].startswith("Staff 3 nurses and 4 doctors")


def test_the_command_is_the_packages_version():
    import tryst

    assert command("--version").stdout == f"tryst {tryst.__version__}\n"
