"""Tests of the Python package as it is installed. `.ci/run` builds the wheel, and installs it in a fresh environment."""

import pytest


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("TRYST_TRUST", raising=False)
