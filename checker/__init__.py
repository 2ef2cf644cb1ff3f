"""The exact checker. It trusts nothing from `certify`, and imports no solver."""
