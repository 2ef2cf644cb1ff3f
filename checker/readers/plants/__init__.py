"""Plants as people write them: from a file to a `Description` in names and expressions, and to the kernel's Plant."""

from checker.readers.plants.description import Description
from checker.readers.plants.files import (
    Asked,
    Linear,
    box_for,
    is_one_step,
    read_linear,
    read_plant,
    require_no_domain,
    settings_of,
    with_boxes,
)

__all__ = [
    "Asked",
    "Description",
    "Linear",
    "box_for",
    "is_one_step",
    "read_linear",
    "read_plant",
    "require_no_domain",
    "settings_of",
    "with_boxes",
]
