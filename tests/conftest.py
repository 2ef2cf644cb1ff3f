import os
import shutil

for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ.setdefault(variable, "1")  # before NumPy loads: the tests themselves run in parallel

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from tests.commands import in_an_empty_folder, lipcert, lipcheck, model  # noqa: E402, F401
from tests.examples import ROOT  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames or item.path.is_relative_to(ROOT / "tests" / "proofs"):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def missing():
    """missing(reason) skips the test, or fails it in CI, where nothing may be absent."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def shared(missing):
    """The folder of published networks, beside the repository."""
    folder = ROOT.parent / "shared"
    if not (folder / "networks").is_dir():
        missing("the folder ../shared is absent")
    return folder


@pytest.fixture
def bundled(tmp_path):
    shutil.copytree(ROOT / "certify" / "examples", tmp_path, dirs_exist_ok=True)
