import shutil

import pytest

from tests.examples import ROOT
from tests.shell.conftest import in_an_empty_folder, lipcert, lipcheck, model  # noqa: F401


@pytest.fixture
def bundled(tmp_path):
    shutil.copytree(ROOT / "certify" / "examples", tmp_path, dirs_exist_ok=True)
