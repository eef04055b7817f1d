from pathlib import Path

from support.work import PHOTOS, POOLED
from trainmake.overview.report.job import Report
from trainmake.pipeline.graph import State


def test_a_result_in_a_named_precision_is_not_taken_for_what_auto_gives(work):
    work.photos().own_file("backbone.py")
    work.configure(datasets=PHOTOS, features={"pooled": POOLED}, precision="bf16")
    work.build("features/pooled/train", "features/pooled/val", "features/pooled/test")
    assert work.stale() == []
    Path("config.local.yaml").write_text("precision: auto")
    assert work.stale() == [f"features/pooled/{split}" for split in ("train", "val", "test")]


def test_the_report_follows_a_dataset_that_no_model_uses(work, command):
    def is_fresh():
        return (graph := work.graph()).job(Report).is_fresh(State(graph))

    work.photos(4).configure(datasets=PHOTOS).build("index/photos")
    command("report")
    assert is_fresh()
    work.photos(6).build("index/photos")
    assert not is_fresh()
