"""What a person sees when no flag asks for Snakemake's own account."""

from pathlib import Path

import pytest

from support.work import errors

pytestmark = pytest.mark.slow


def test_a_run_shows_its_plan_and_results_and_logs_the_rest(work):
    work.photos().splat(chunk_steps=6, init="random").flags = []
    assert "Job stats" in work.snakemake("-n")
    lines = work.snakemake().splitlines()
    assert len(lines) <= 20
    assert "7 jobs to run" in "".join(lines)
    score, caution, size, report = lines[-4:]
    assert (
        caution == "warning: splat: it does not beat its baseline, the mean image, on test or val"
    )
    assert score.startswith(
        f"splat: test_psnr {work.meta('models/splat')['summary']['test_psnr']:.4g} (the mean image: "
    )
    assert (
        size
        == f"results/splat.onnx: {len(work.read('splat.onnx')) / 1e6:.1f} MB, passed its checks"
    )
    assert "results/report.html" in report
    assert any("Finished jobid" in path.read_text() for path in Path(".snakemake/log").iterdir())
    assert "Nothing to be done" in work.snakemake()


def test_a_failure_is_its_one_message_and_snakemakes_own_errors_still_show(work):
    Path("photos").mkdir()
    work.splat().flags = []
    said = work.snakemake(ok=False)
    assert len(errors(said)) == 1
    assert (
        said.splitlines()[-1]
        == "index photos did not finish. Its log is results/logs/index/photos.log."
    )
    assert "No rule to produce" in work.snakemake("results/nothing", ok=False)
