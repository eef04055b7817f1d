import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.work import ROOT
from trainmake.cli import schema
from trainmake.config import editing
from trainmake.config.reading import parse_yaml, read_yaml
from trainmake.errors import UserError
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate
from trainmake.userfiles.listing import user_path

HEAD = "datasets:\n  photos: {kind: images}\nmodels:\n"
SHIPPED = [ROOT / "config.yaml", *sorted(ROOT.glob("examples/*.yaml"))]


def load(text, encoding="utf-8", **overrides):
    Path("config.yaml").write_bytes(text.encode(encoding))
    return Plan.here(overrides).config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("steps", ["30_000", "'30000'", "3e4", "'30_000'", "30000.0", "030000"])
def test_numbers_and_files_are_read_as_people_write_them(work, encoding, steps):
    text = (
        f"{HEAD}  no: {{recipe: splat, data: photos, steps: {steps}, lr: 1e-3, flips: 'false'}}\n"
    )
    model = load(text.replace("\n", "\r\n"), encoding).models["no"]
    assert (model.steps, model.lr, model.flips) == (30000, 0.001, False)


@pytest.mark.parametrize("text", ["12345e678901", "123456789012", "2024.10", "1e3", "1_000", "+1"])
def test_text_that_looks_like_a_number_keeps_its_spelling(work, text):
    config = load(
        f"datasets:\n  d: {{kind: dloc, path: {text}, train: [{text}]}}\n"
        f"models:\n  m: {{recipe: dloc, data: d, init_from: {text}}}"
    )
    dataset = config.datasets["d"]
    assert (config.models["m"].init_from, dataset.path, dataset.train) == (text, text, [text])
    edited = parse_yaml(editing.with_values(f"a: {text}", ["b"], {"c": text}), "")
    assert (str(edited["a"]), edited["b"]["c"]) == (text, text)


@pytest.mark.parametrize("line", ["k{n}: &k{n} [{aliases}]", "k{n}: &k{n} {{<<: [{aliases}]}}"])
def test_nested_aliases_are_refused_at_the_limit(work, line):
    lines = [line.format(n=n, aliases=", ".join([f"*k{n - 1}"] * 9)) for n in range(1, 30)]
    for text in ("\n".join(["k0: &k0 {a: 1}", *lines]), "a: &a [*a]"):
        with pytest.raises(UserError, match="more than 100,000 values"):
            load(text)
    models = load(HEAD + "  a: &a {recipe: splat, data: photos}\n  b: {<<: *a, lr: 1}").models
    assert (models["b"].data, models["b"].lr) == ("photos", 1)


def test_windows_and_home_paths_are_read(work):
    assert user_path(
        load("datasets:\n  photos: {kind: images, path: data\\faces}\n").datasets["photos"].path
    ) == Path("data/faces")
    assert user_path("C:\\Users\\me") == Path("/mnt/c/Users/me")
    assert user_path("~/photos/") == Path.home() / "photos"


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (
            "  m: {recipe: splat, data: photos, stpes: 3}",
            "models.m.stpes: unknown key. Did you mean 'steps'?",
        ),
        (
            "  m: {recipe: splat, data: photos, steps:10}",
            "models.m.steps:10: unknown key. Put a space",
        ),
        (
            "  m: {recipe: splat, data: fotos}",
            "models.m.data: 'fotos' is not under `datasets`. Did you mean 'photos'?",
        ),
        (
            "  m: {recipe: splatt, data: photos}",
            "models.m.recipe: unknown recipe 'splatt'. Did you mean 'splat'?",
        ),
        ("  m: {recipe: splat, data: photos, lr: 1, lr: 2}", "models.m.lr is given twice"),
        ("\tm: {recipe: splat, data: photos}", "line 4: a tab"),
        (
            "  m: {recipe: splat, data: photos, steps: 0}",
            "models.m.steps: Input should be greater than or equal to 1",
        ),
        ("  m: {recipe: splat, data: photos, steps: true}", "models.m.steps: needs a number"),
        (
            "  m: {recipe: splat, data: photos, phases: [{}, {lrr: 1}]}",
            "models.m.phases.1.lrr: unknown key. Did you mean 'lr'?",
        ),
        (
            "  m: {recipe: splat, data: photos, export: {max_memory: 1}}",
            "Did you mean 'max_memory_mb'?",
        ),
        (
            "  a: {recipe: distill, teacher: b}\n  b: {recipe: distill, teacher: a}",
            "models.a.teacher: a circle of teachers: a -> b -> a",
        ),
        ("  ../m: {recipe: splat, data: photos}", "models.../m: a name may have only"),
        ("  m: {recipe: dloc, data: photos}", "models.m.data: needs a dataset of kind dloc"),
        ("  m: {recipe: splat}", "models.m: needs `data`"),
        ('  m: {recipe: splat, weights: "C:\\Users\\m.pt"}', "Put a Windows path in single quotes"),
    ],
)
def test_a_fault_is_named_with_its_full_path(work, models, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(HEAD + models)


def test_an_empty_config_stops(work):
    with pytest.raises(UserError, match="nothing to build"):
        load("")


def test_the_local_file_and_then_the_command_line_win(work):
    Path("config.local.yaml").write_text("models:\n  m: {steps: 2, batch: 2}\n  gone: null\n")
    models = load(
        HEAD + "  m: {recipe: splat, data: photos, lr: 1}\n  gone: {}\n",
        models={"m": {"batch": "3"}},
    ).models
    assert [(model.lr, model.steps, model.batch) for model in models.values()] == [(1, 2, 3)]


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_config_gives_a_plan_or_a_clear_error(work, data):
    text = bytearray(re.sub(rb" *#.*", b"", (ROOT / "config.yaml").read_bytes()))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text) - 1))
        pieces = st.sampled_from(
            [
                b"",
                b":",
                b"[",
                b"{",
                b"}",
                b"\n",
                b"\t",
                b"null",
                b"- ",
                b"*a",
                b"&a ",
                b"'",
                b"9",
                b"? ",
                b"!!set ",
            ]
        )
        text[at : at + data.draw(st.integers(0, 12))] = data.draw(pieces | st.binary(max_size=3))
    Path("config.yaml").write_bytes(text)
    try:
        plan = Plan.here()
        assert Graph(plan, KINDS).listed
    except UserError as fault:
        message = str(fault)
    else:
        message = "config"
        assert validate(plan.config.model_dump(mode="json")) == plan.config
    assert message.startswith("config")


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_configs_are_valid_and_reach_jobs_unchanged(path):
    config = validate(read_yaml(path))
    assert validate(json.loads(config.model_dump_json())) == config
    jsonschema.validate(read_yaml(path), schema.json_schema())


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == schema.markdown() + "\n", "run `make format`"
    assert "| None |" not in schema.markdown()


def test_the_settings_page_gives_the_defaults_that_a_bare_config_gets():
    model = {"recipe": "splat", "data": "d"}
    config = {"datasets": {"d": {"kind": "images"}}, "features": {"f": {"data": "d"}}}
    config = validate(config | {"models": {"m": model}})
    page = schema.markdown()
    for entry, keys in [
        (config.datasets["d"], ["masks", "label_folder"]),
        (config.features["f"], ["pool"]),
        (config.models["m"], ["init", "packets", "encoder_width"]),
    ]:
        for key in keys:
            (row,) = re.findall(rf"(?m)^\| `{key}`.*", page)
            assert f"| `{json.dumps(getattr(entry, key))}`" in row
