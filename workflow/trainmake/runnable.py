"""What `predict`, `evaluate` and `label` can run: an export, or a published model that stands in for one."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainmake.artifact.digest import file_hash
from trainmake.errors import UserError
from trainmake.export import loading, pictures
from trainmake.export.formats.registry import FORMATS
from trainmake.export.loading import Exported
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tables.index import name_of
from trainmake.tables.rows import NamedArrays
from trainmake.targets.boxes import BoxTarget, box_array
from trainmake.userfiles import listing, recorded

if TYPE_CHECKING:
    from trainmake.pipeline.graph import Graph

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/[\w.-]+")


def named(
    name: Path,
    graph: Callable[[], "Graph | None"],
    threads: int,
    classes: Sequence[str] | None = None,
) -> Exported:
    """Open a file, a model of the config, or a published detector by its folder or its Hugging Face name."""
    path = listing.user_path(str(name))
    if path.is_file() or path.name.endswith(tuple(f".{ending}" for ending in FORMATS)):
        return loading.load(name, threads)
    here = graph()
    model = path.name if path.parent.parts[-2:] == ("results", "models") else str(name)
    if here and model in here.config.models:
        found = of_model(here, model, threads)
        if found is None:
            raise UserError(
                f"{model} has no current export that takes photos. Run `snakemake` first."
            )
        return found
    if not path.is_dir() and (not _HUB_NAME.fullmatch(str(name)) or path.parent.exists()):
        return loading.load(name, threads)  # which says that there is no such file

    from trainmake.compute import hardware
    from trainmake.recipes.published.detector import PublishedDetector
    from trainmake.userfiles import hub

    folder = (
        path if path.is_dir() else hub.download(str(name), None, recorded.HUB_SUFFIXES, (), "MODEL")
    )
    pairs = [(each, each) for each in classes or ()]
    return _of_detector(
        PublishedDetector(folder, hardware.probe("auto", "fp32"), pairs), name, threads
    )


def of_model(graph: "Graph", name: str, threads: int) -> Exported | None:
    """Return a published model, or else the model's current export that takes photos, if it has one."""
    from trainmake.overview.ranking import exports_of
    from trainmake.pipeline.graph import State

    if graph.config.models[name].only_teaches:
        return _published(graph, name, threads)
    for file, meta in exports_of(State(graph), name).items():
        if meta.summary["metadata"]["preprocessing"]["kind"] in pictures.KINDS:
            return loading.load(graph.results.root / file, threads)
    return None


def _published(graph: "Graph", name: str, threads: int) -> Exported | None:
    from trainmake.compute import hardware
    from trainmake.pipeline.worker import Worker
    from trainmake.stages.model.completion import published_model
    from trainmake.stages.model.stage import Model

    stage, worker = graph.job(Model, name), Worker.of(graph.plan, threads, publishes=False)
    source: Any = stage.inputs["weights"]
    folder = recorded.origin(source.identify(worker))
    model = published_model(stage, folder, hardware.probe(graph.config.device, "fp32"))
    if stage.spec.task == "detection":
        return _of_detector(model, Path(name), threads)

    teacher, index = stage.spec.settings.references().teacher, stage.spec.index
    if teacher:
        detector = of_model(graph, teacher, threads)
        return detector and _of_outliner(model, Path(name), threads, *_found_boxes(detector))
    assert index is not None
    index.examine(worker)
    boxed = list(filter(BoxTarget.has, index.contents.items))
    known = {key: item for item in boxed for key in (name_of(item), item["sha256"])}

    def true_boxes(origin: object, batch: NamedArrays) -> NamedArrays:
        item = known.get(file_hash(origin) if isinstance(origin, Path) else str(origin))
        if item is None:
            raise UserError(f"{name} outlines boxes, and the dataset has none for this photo")
        return {"boxes": box_array(item)}

    return _of_outliner(
        model, Path(name), threads, BoxTarget(index.contents.layout).class_names, true_boxes
    )


def _found_boxes(detector: Exported) -> tuple[list[str], loading.Prompter]:
    from trainmake.decoders.picture import Picture
    from trainmake.tasks.detection.predictor import BoxPredictor

    about = detector.about
    predictor = BoxPredictor(detector, about["classes"], about["score_threshold"])

    def found_boxes(origin: object, batch: NamedArrays) -> NamedArrays:
        (pixels,) = batch["photo"]
        example = predictor.from_picture(Picture(pixels, *pixels.shape[1::-1]))
        rows = predictor.kept_boxes(predictor.answer(example, origin), example)
        rows[:, SCORE] = 0  # as an ordinary true box has
        return {"boxes": rows}

    return about["classes"], found_boxes


def _about(task: str, output: str, model: Any) -> dict[str, Any]:
    return {
        "recipe": "published",
        "task": task,
        "preprocessing": {"kind": "photo", "fit": "pad", "background": "white"},
        "input_shapes": {"photo": [None, None, 3]},
        "output": output,
        **model.summary(),
    }


def _of_detector(model: Any, name: Path, threads: int) -> Exported:
    def run(batch: NamedArrays) -> NamedArrays:
        (pixels,) = batch["photo"]
        rows = model(pixels)[None]
        corners = rows[..., CORNERS] * max(pixels.shape[:2])
        return {
            "boxes": corners,
            "scores": rows[..., SCORE],
            "labels": rows[..., CLASS].astype(np.int64),
        }

    return Exported(name, run, _about("detection", "boxes", model), threads)


def _of_outliner(
    model: Any, name: Path, threads: int, classes: list[str], prompts: loading.Prompter
) -> Exported:
    def run(batch: NamedArrays) -> NamedArrays:
        mask = model(batch["photo"][0], batch["boxes"])
        return {"mask": np.where(mask > len(classes), 0, mask)[None]}

    blank = {"classes": ["background", *classes], "commonest": [[0]]}
    return Exported(name, run, _about("segmentation", "mask", model) | blank, threads, prompts)
