import pytest

from trainmake.export.requirements import Requirements


@pytest.mark.parametrize(("int8", "is_refused"), [(30.5, False), (29.0, True)])
def test_what_int8_loses_on_val_counts_against_the_models_test_score(int8, is_refused):
    model = {"n_test": 9, "test_psnr": 29.0, "val_psnr": 31.0}
    required = Requirements(bounds={"psnr": 28}, higher_is_better={"psnr": True}, model=model)
    reason = required.shortfall({"quality": {"measure": "psnr", "fp32": 31.0, "int8": int8}})
    assert ("on test is 27," in reason) if is_refused else reason is None
