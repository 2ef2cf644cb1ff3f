import pytest

from checker.command import verified
from checker.errors import InputError


@pytest.fixture(scope="session", autouse=True)
def program(missing):
    try:
        return verified.program()
    except InputError as error:
        return missing(str(error))
