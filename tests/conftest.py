import os

for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ.setdefault(variable, "1")  # before NumPy loads: the tests themselves run in parallel

from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="session")
def missing():
    """missing(reason) skips the test, or fails it in CI, where nothing may be absent."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def shared(missing):
    """The folder of published networks, beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "networks").is_dir():
        missing("the folder ../shared is absent")
    return folder
