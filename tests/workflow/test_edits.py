import pytest

from support.edits import check_edits


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_the_jobs_that_are_not_fresh_give_a_fresh_folders_export(tmp_path, seed):
    check_edits(tmp_path, seed, 12, lambda work: work.build("m.onnx", only_stale=True))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(10, 12))
def test_after_any_edits_snakemake_gives_a_fresh_folders_export(tmp_path, seed):
    check_edits(tmp_path, seed, 10, lambda work: work.snakemake("results/m.onnx"))
