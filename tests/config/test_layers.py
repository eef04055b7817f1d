import json
from pathlib import Path

import pytest

from trainmake.config.layers import reread

ARGUMENTS = (
    "{bias: false, width: 16, eps: 1e-3, name: '16', sizes: [1, 2.5], none: null, "
    "inner: {code: 010, half: .5}}"
)
MODELS = (
    f"{{m: {{recipe: 'r.py:R', data: d, recipe_args: {ARGUMENTS}}}, "
    f"n: {{recipe: frames, data: d, network: 'r.py:n', network_args: {ARGUMENTS}, init_from: 1.10}}}}"
)


@pytest.mark.slow
def test_every_layer_gives_jobs_the_values_that_config_yaml_gives(work):
    def planned(*words):
        work.snakemake("-n", "results/index/d/meta.json", *words)
        (plan,) = Path(".snakemake/trainmake/plans").iterdir()
        return json.loads(plan.read_bytes())["config"]["models"]

    Path("config.yaml").write_text(f"datasets: {{d: {{kind: frames}}}}\nmodels: {MODELS}")
    wanted = planned()
    assert wanted["n"]["network_args"] == wanted["m"]["recipe_args"]
    assert list(wanted["m"]["recipe_args"].values())[:5] == [False, 16, 0.001, "16", [1, 2.5]]
    Path("config.yaml").write_text("datasets: {d: {kind: frames}}")
    Path("other.yaml").write_text(f"models: {MODELS}")
    assert (
        planned("--config", f"models={MODELS}") == planned("--configfile", "other.yaml") == wanted
    )


def test_a_module_gets_its_part_reread_and_keeps_what_the_snakefile_set():
    passed_on = {"models": {"m": {"lr": "1e-3", "steps": 5}}}
    argument = "trainmake={models: {m: {lr: 1e-3, steps: 9}}}"
    assert reread(passed_on, [], [argument]) == {"models": {"m": {"lr": 0.001, "steps": 5}}}


def test_what_snakemake_read_rightly_or_is_not_ours_stays_as_it_was(tmp_path):
    (path := tmp_path / "extra.yaml").write_text("models: {m: {compile: off}}")
    config = {"models": {"m": {"compile": False}}, "pattern": "{sample}.txt"}
    assert reread(config, [path], ["pattern={sample}.txt"]) == config
