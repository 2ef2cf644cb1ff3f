"""From users' files and options to exact networks, domains and questions. Trusted: a misread claim is proved too."""

from checker.readers.networks import read_model

__all__ = ["read_model"]
