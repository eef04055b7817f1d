from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.work import PHOTOS, SPLAT
from trainmake.errors import UserError
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate

NAMES = st.from_regex(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,8}", fullmatch=True)
EVERYTHING = {
    "datasets": {
        "photos": {"kind": "images", "shards": 2},
        "objects": {"kind": "coco"},
        "wifi": {"kind": "dloc"},
        "screens": {"kind": "frames"},
        "listed": {"kind": "images", "path": "a", "manifest": "a.csv", "masks": "m"},
        "table": {"kind": "arrays"},
        "stored": {"kind": "arrays", "path": "a"},
    },
    "features": {
        "pooled": {"data": "photos", "backbone": "folder", "shards": 2},
        "remote": {"data": "objects"},
    },
    "models": {
        "splat": {"recipe": "splat", "data": "photos", "export": ["onnx", "pte", "int8.pte"]},
        "probe": {"recipe": "probe", "features": "pooled"},
        "student": {"recipe": "distill", "teacher": "probe"},
        "classifier": {
            "recipe": "classifier",
            "data": "photos",
            "network": "folder",
            "teacher": "probe",
        },
        "other": {"recipe": "splat", "data": "listed"},
        "detector": {"recipe": "detector", "data": "objects"},
        "segmenter": {"recipe": "segmenter", "data": "objects"},
        "anomaly": {"recipe": "anomaly", "data": "photos", "network": "folder"},
        "locator": {"recipe": "dloc", "data": "wifi"},
        "frames": {"recipe": "frames", "data": "screens", "phases": [{}, {}]},
        "encoder": {"recipe": "pixtral", "weights": "some/one"},
        "own": {
            "recipe": "own.py:Own",
            "data": "photos",
            "task": "classification",
            "network": "folder",
        },
    },
    "teachers": {"probe": {"shards": 2, "views": 2}},
}


def graph_of(config):
    return Graph(Plan(validate(config)), KINDS)


@given(NAMES, st.sampled_from(["onnx", "int8.pte"]))
def test_a_pattern_parses_what_it_prints(model, ending):
    pattern = PathPattern("{model}.{format}.meta.json")
    path = pattern.format(model=model, format=ending)
    assert pattern.parse(path, {}) == {"model": model, "format": ending}
    assert pattern.parse(f"index/{path}", {}) is pattern.parse(path, {"format": "tflite"}) is None


def test_every_job_is_found_again_from_its_output_alone(work):
    graph = graph_of(EVERYTHING)
    jobs, seen = [stage for stage in graph.listed if type(stage) in KINDS] + graph.optional(), set()
    for array in ("images/photos/crop8/images", "features/pooled/val/pooled", "samples/table/x"):
        jobs.append(graph.find(f"results/{array}.npy.meta.json"))
    while jobs:
        if (job := jobs.pop()) not in seen:
            seen.add(job)
            jobs += job.before(graph)
            found = graph_of(EVERYTHING).find(job.output)
            assert (type(found), found.output) == (type(job), job.output)
    assert {type(job) for job in seen} == set(KINDS[:-1])
    for path in (
        "models/splat/chunks/2201.json",
        "features/pooled/val/shards/0-of-3.json",
        "no.onnx.meta.json",
    ):
        with pytest.raises(UserError):
            graph.find(f"results/{path}")


def other_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, value / 2 or 0.5, value + 32]
    words = ["black", "squash", "float16", "bf16", "blocked", "random", "pca", "interleave"]
    words += ["last", "mean", "photo", "crop", "(a)", {"train": "a"}, {"label": 2}, {"0": "val"}]
    words += ["objects", "stored", ["logits", "embedding"], {"unknown": 0.1}, {"psnr": 20}]
    words += [
        "adamw",
        "muon",
        "absent",
        "empty",
        "xywh",
        "parts",
        {"recall": 0.5},
        {"owners.csv": [1, 2]},
        None,
    ]
    return [True, 3, 30, 64, 0.5, {"key": 1}, [0.5], [1, 2], ["z.mat"], *words, "other.py:other"]


def test_every_setting_reaches_a_fingerprint_unless_it_is_known_to_change_no_byte(work):
    def described(config):
        return [
            (stage.target, stage.settings, stage.precision, getattr(stage, "watches", None))
            for stage in graph_of(config).listed
        ]

    def changes(section, name, key, value):
        entries = full[section]
        edited = entries[name] | (
            {key: value}
            if key in entries[name]
            else {"export": entries[name]["export"] | {key: value}}
        )
        try:
            return described(full | {section: entries | {name: edited}}) != before
        except UserError:
            return False

    full = validate(EVERYTHING).model_dump(mode="json")
    full["models"]["frames"]["phases"] = None
    before, tried, effective = described(full), set(), set()
    for section in ("datasets", "features", "models", "teachers"):
        for name, entry in full[section].items():
            values = entry | (
                entry["export"] if name in ("splat", "classifier", "detector") else {}
            )
            for key, value in values.items():
                # Some keys exclude each other, so two entries share the work of trying them.
                owner = (
                    "export"
                    if key not in entry
                    else {"listed": "photos", "objects": "photos", "stored": "table"}.get(
                        name, name
                    )
                )
                tried.add((owner, key))
                if any(changes(section, name, key, other) for other in other_values(value)):
                    effective.add((owner, key))
    inert = {
        f"{name}.{key}" if key in ("revision", "seed") else key for name, key in tried - effective
    }
    # No value that is tried is valid for these, which name other things.
    references = {"kind", "data", "features", "teacher", "export", "formats", "phases", "recipe"}
    references |= {"grid", "task", "network", "distance_features"}
    assert inert - references == {
        *(
            "freeze",
            "max_skipped",
            "shards",
            "pooled.revision",
            "classifier.revision",
            "own.revision",
            "anomaly.revision",
        ),
        *("nodes", "chunk_steps", "save_seconds", "activation_checkpointing"),
        *("residence", "processes", "accumulate"),
        "encoder.seed",  # its weights are given
    }


def test_another_opencv_python_is_another_export(work):
    def settings(python):
        models = {"m": SPLAT | {"export": {"opencv_python": python}}}
        return (
            graph_of({"datasets": PHOTOS, "models": models})
            .find("results/m.onnx.meta.json")
            .settings
        )

    assert settings("a/python") != settings("b/python") != settings(None)


@pytest.mark.parametrize(
    "models",
    [
        {"m": SPLAT | {"init_from": "results/models/m/last.safetensors"}},
        {"m": SPLAT | {"weights": "./results/../results/models/m/model2.pt"}},
        {"m": SPLAT | {"weights": "results/m.onnx"}},
        {"m": SPLAT | {"weights": "results/models/m"}},
        {
            "m": SPLAT | {"init_from": "results/models/n/model2.pt"},
            "n": SPLAT | {"weights": "results/models/m/model2.pt"},
        },
    ],
)
def test_weights_that_come_from_the_model_itself_are_refused(work, models):
    with pytest.raises(UserError, match="is made by this model, or from it"):
        _ = graph_of({"datasets": PHOTOS, "models": models}).listed


def test_a_file_of_the_users_own_in_a_models_folder_may_be_its_weights(work):
    (own := Path("results/models/m/mine.pt")).parent.mkdir(parents=True)
    own.touch()
    graph = graph_of({"datasets": PHOTOS, "models": {"m": SPLAT | {"init_from": str(own)}}})
    assert [stage.upstream for stage in graph.listed if stage.kind == "source"] == [[]]
    # Snakemake would delete this one, as an output of the rule.
    own = own.rename(own.with_name("model2.pt"))
    with pytest.raises(UserError, match="copy it out of results/"):
        _ = graph_of({"datasets": PHOTOS, "models": {"m": SPLAT | {"weights": str(own)}}}).listed


def test_too_many_chunks_are_refused_before_any_is_made():
    def config(count, **settings):
        return {"datasets": PHOTOS, "models": {f"m{n}": SPLAT | settings for n in range(count)}}

    validate(config(2, steps=10_000, chunk_steps=1))
    for refused in (config(1, steps=1e8, chunk_steps=1), config(3, steps=10_000, chunk_steps=1)):
        with pytest.raises(UserError, match=r"models\.m0\.chunk_steps: .* the limit is 20,000"):
            validate(refused)
