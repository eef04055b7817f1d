import numpy as np
import pytest

from trainmake.export import judging
from trainmake.export.requirements import Requirements
from trainmake.tasks.localisation.task import Localisation


@pytest.mark.parametrize(("change", "is_refused"), [(-0.5, False), (-2.0, True)])
def test_what_int8_loses_on_val_counts_against_the_models_test_score(change, is_refused):
    model = {"n_test": 9, "test_psnr": 29.0, "val_psnr": 31.0}
    required = Requirements(bounds={"psnr": 28}, higher_is_better={"psnr": True}, model=model)
    reason = required.shortfall({"quality": {"changes": {"psnr": change}}})
    assert ("on test is 27," in reason) if is_refused else reason is None


def test_an_int8_locator_that_keeps_its_median_and_loses_its_tail_misses_a_bound_on_the_tail():
    truth = np.zeros((10, 1, 8, 8), np.float32)
    truth[:, 0, 0, 0] = 1
    (found := truth.copy())[:3, 0, 0, 6] = 2
    quality = Localisation({"metres_per_pixel": 0.5}).quality(truth, {})
    figures, reason = judging.int8(quality, {"location": truth}, {"location": found}, None)
    assert reason is None
    required = Requirements(
        bounds={"p90_error_m": 1},
        higher_is_better={"p90_error_m": False},
        model={"val_p90_error_m": 0},
    )
    assert required.shortfall({}) is None
    assert "on val is 3," in required.shortfall({"quality": figures})


def test_a_score_that_was_not_measured_in_int8_is_not_taken_from_fp32():
    outputs = {"y": np.arange(6.0).reshape(3, 2)}
    figures, _ = judging.int8(None, outputs, outputs, None)
    required = Requirements(
        bounds={"f1": 0.5}, higher_is_better={"f1": True}, model={"val_f1": 0.9}
    )
    assert required.shortfall({}) is None
    assert "cannot measure that in int8" in required.shortfall({"quality": figures})
