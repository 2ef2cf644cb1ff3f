from tests.shell.conftest import in_an_empty_folder, lipcert, lipcheck, model  # noqa: F401
