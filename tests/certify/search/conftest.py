from tests.certify.clocks import fake_clock  # noqa: F401
