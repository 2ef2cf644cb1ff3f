"""Plants as people write them: from a file to a `Description` in names and expressions, and to the kernel's Plant."""

from checker.readers.plants.description import Description
from checker.readers.plants.files import Asked, is_one_step, read_plant, settings_of

__all__ = ["Asked", "Description", "is_one_step", "read_plant", "settings_of"]
