"""The job that ends a model's chain: pick or fit its weights, judge them, and write DONE."""

from typing import Any

import torch

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.compute.hardware import CPU
from trainmake.pipeline.jobs import train
from trainmake.pipeline.jobs.recipe import open_recipe
from trainmake.pipeline.jobs.worker import Worker
from trainmake.train import weights
from trainmake.train.run import write_metrics
from trainmake.train.step import reseed


def build(worker: Worker, stage: Stage, entry: Entry) -> dict[str, Any]:
    runs = train.finished(worker, stage.after) if stage.after else []
    # Only a job that runs a network over images or samples asks the scheduler for a GPU.
    recipe = open_recipe(worker, stage, worker.hardware(stage) if "data" in stage.inputs else CPU)
    reseed([worker.graph.config.seed], recipe.hardware.device)
    summary: dict[str, Any]
    with torch.no_grad():
        if runs:
            last = runs[-1].entry
            network = recipe.network(weights.read(last.folder / f"{recipe.keeps}.safetensors")[0])
            recipe.finalise(network)
            files.copy(last.folder / "last.safetensors", entry.folder / "last.safetensors")
            write_metrics(
                entry.folder / "metrics.csv",
                history := [row for run in runs for row in run.history()],
            )
            for preview in (
                path for run in runs for path in run.entry.folder.glob("previews/*.png")
            ):
                files.copy(preview, entry.folder / "previews" / preview.name)
            phases = [
                {
                    "run": run.id,
                    **meta.summary,
                    "precision": meta.settings["precision"],
                    "device": meta.run["device"],
                }
                for run in runs
                if (meta := run.entry.meta())
            ]
            summary = {
                "steps": int(history[-1]["step"]),
                "checkpoint": recipe.keeps,
                "phases": phases,
            }
        else:
            network, summary = recipe.fit()
        weights.save(entry.folder / "model.safetensors", network.state_dict())
        summary |= {"parameters": sum(parameter.numel() for parameter in network.parameters())}
        summary |= recipe.report(network, entry.folder)
    files.write(entry.folder / "DONE", f"{entry.fingerprint}\n".encode())
    if metric := summary.get("metric"):
        baseline = summary.get("baseline")
        beside = f" ({baseline['name']}: {baseline[metric]:.4g})" if baseline else ""
        console.say(f"{stage.args['model']}: {metric} {summary[metric]:.4g}{beside}")
    return summary
