"""A network that is 1-Lipschitz by construction gets at least the radii that its construction promises."""

import re

import numpy as np
import pytest

import certify
from tests.certify.bounds.ellipsoid.test_comparators import SORTS, dense_model
from tests.examples import run_page


@pytest.mark.parametrize(("name", "clip"), [("halves", None), ("reductions", (0, 0.5)), ("fours", (0, 1))])
def test_the_radii_are_at_least_the_lead_over_the_root_of_two(name, clip, tmp_path):
    model, points = dense_model(SORTS[name]), np.random.default_rng(0).random((8, 20), np.float32) / 2
    outputs = np.sort([model.run({"x": x[None]})[0][0] for x in points])
    result = certify.radius(model.save(tmp_path), points, norm="2", clip=clip, real=True, target=1e-9)
    assert (np.array(result.claim.radii, float) >= 0.999 * (outputs[:, -1] - outputs[:, -2]) / 2**0.5).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_the_guide_leads_from_training_to_a_checked_curve(tmp_path, missing):
    try:
        import onnxscript  # noqa: F401
        import torch  # noqa: F401
    except ImportError:
        missing("the extra `torch` is not installed")
    _, _, constant, _, radii = run_page("docs/guide/one-lipschitz.md", tmp_path)
    assert float(re.search(r"Upper bound +(\S+)", constant)[1]) < 1.001
    assert int(re.search(r"\(target\) +(\d+)", radii)[1]) >= 25 and (tmp_path / "accuracy.png").exists()
