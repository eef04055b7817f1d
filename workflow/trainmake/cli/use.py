"""`trainmake use`: survey a folder once, and write its reading into config.local.yaml."""

import functools
import re
from argparse import Namespace
from collections import Counter
from typing import Any

from trainmake import console
from trainmake.artifact import files
from trainmake.checking import budget, estimates
from trainmake.compute import threads
from trainmake.config import editing, layers
from trainmake.config.models import TrainedSettings
from trainmake.config.reading import parse_yaml, read_text
from trainmake.config.schema import Config
from trainmake.datasets.photos.settings import Photos
from trainmake.datasets.survey.steps import kind_of
from trainmake.decoders import loader
from trainmake.errors import UserError, examples
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index
from trainmake.tables.index import SPLITS, Contents
from trainmake.targets.boxes import BoxTarget, boxes_of
from trainmake.targets.classes import ClassTarget
from trainmake.targets.masks import MaskTarget
from trainmake.userfiles import listing

_PLACE = ("datasets", "photos")
_MARK = "found"
_FOUND_LINE = re.compile(rf"(?m)^ +\w+: .* # {_MARK}(?::.*)?\r?\n?")
_OF_MASKS = ("masks", "ignore", "mask_values", "label_maps")


def run(arguments: Namespace) -> None:
    if arguments.minutes is not None and not 0 < arguments.minutes < 1e6:
        raise UserError(f"--minutes needs a number above 0, and is {arguments.minutes:g}.")
    _point(arguments)
    if arguments.minutes:
        _choose_steps(arguments.minutes)


def _graph() -> Graph:
    return Graph(Plan(validate(layers.read_layers({}))), KINDS)


def _choose_steps(minutes: float) -> None:
    """Time each model on the photos, and write the steps that fill `minutes` on this machine."""
    graph, written = _graph(), layers.read_layers({}).get("models") or {}
    config, index, store = graph.config, graph.job(Index, _PLACE[1]), graph.results.store
    models = {
        name: model
        for name, model in config.models.items()
        if name in written and model.dataset(config) == index.name
        if isinstance(model, TrainedSettings) and not model.given and not model.phases
    }
    if not models:
        raise UserError("--minutes: no model on these photos has one number of `steps` to choose.")
    meta = index.identify(Worker.of(graph.plan, threads.available(), publishes=False))
    places = {"index": str(store.entry(meta.fingerprint).folder), "data": str(index.root())}
    for name, model in models.items():
        cost = estimates.estimate(graph, name, {index.name: places})
        steps = budget.steps_within(name, model, cost, minutes)
        remark = {"steps": f"{_MARK}: --minutes chose it"}
        _save(
            editing.with_values(read_text(layers.LOCAL), ("models", name), {"steps": steps}, remark)
        )
        print(f"{name}: {steps} steps, for a run of about {minutes:g} min on this machine")


def _point(arguments: Namespace) -> None:
    listing.require(arguments.images, "IMAGES")
    text = read_text(layers.LOCAL) if layers.LOCAL.exists() else ""
    earlier = _entry(text)
    if earlier.get("path") == arguments.images and arguments.kind in (None, earlier.get("kind")):
        try:
            return _survey(text)
        except UserError:
            if not _FOUND_LINE.search(text):
                raise
    for each in _FOUND_LINE.findall(text):
        console.say(f"{layers.LOCAL} no longer has: {each.strip()}")
    start = {"kind": arguments.kind or "images", "path": arguments.images}
    text = editing.with_values(_without_found(text), _PLACE, start)
    _save(text)
    return _survey(text, keeps_kind=bool(arguments.kind))


def _without_found(text: str) -> str:
    """Remove the lines that an earlier survey wrote. A model's entry that is left empty would remove the model."""
    before, text = editing.load(text), _FOUND_LINE.sub("", text)
    document = editing.load(text)
    models = (document or {}).get("models") or {}
    emptied = [name for name in models if models[name] is None and before["models"][name]]
    for name in emptied:
        del models[name]
    if emptied and not models:
        del document["models"]
    return editing.dump(document) if emptied else text


def _entry(text: str) -> dict[str, Any]:
    entry: Any = parse_yaml(text, str(layers.LOCAL))
    for key in _PLACE:
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry if isinstance(entry, dict) else {}


def _save(text: str) -> None:
    if not layers.LOCAL.exists() or read_text(layers.LOCAL) != text:
        files.write(layers.LOCAL.resolve(), text.encode())


def _survey(text: str, *, keeps_kind: bool = False) -> None:
    """Add what the config does not state yet, and raise if that leaves one of its models in doubt."""
    graph = _graph()
    index = graph.job(Index, _PLACE[1])
    dataset, worker = index.dataset, Worker.of(graph.plan, threads.available(), publishes=False)
    if not isinstance(dataset, Photos):
        raise UserError(f"--kind: {dataset.kind} is no kind of photos.")
    opened, wanted = index.open_files(worker), set(index.wanted) - {"other"}
    if not wanted:
        # Such a model takes every picture, also those that are added later in other folders.
        kind = dataset.kind if keeps_kind or dataset.kind != "images" else kind_of(opened, dataset)
        _save(text if kind == dataset.kind else editing.with_values(text, _PLACE, {"kind": kind}))
        print(_heading(dataset.path, kind))
        return

    found, contents = dataset.read(opened, index.wanted)
    kind = found.pop("kind", dataset.kind)
    doubt = next(filter(None, map(contents.doubt_about, sorted(wanted))), None)
    lines = {} if doubt else _new_lines(found, dataset, contents)
    remarks = {key: ": ".join(filter(None, [_MARK, _counts(key, contents)])) for key in lines}
    if lines or kind != dataset.kind:
        text = editing.with_values(text, _PLACE, {"kind": kind} | lines, remarks)
        _save(text)
    print(f"{_heading(dataset.path, kind)}, with {_counts('photos', contents)}")
    if not doubt:
        _save(_with_suggestions(text, graph.config, index, contents))
    for each in _FOUND_LINE.findall(read_text(layers.LOCAL)):
        print(console.printable(each.rstrip()))
    for warning in contents.warnings:
        console.warn(warning)
    if doubt:
        raise UserError(f"{doubt} Such lines go under `path` in {layers.LOCAL}.")


def _with_suggestions(text: str, config: Config, index: Index, contents: Contents) -> str:
    """Add the settings that suit the data to each model on it, unless a person has set them."""
    sizes = functools.cache(lambda: loader.sample_sizes(index.root(), contents.items))
    written = layers.read_layers({}).get("models") or {}
    for name in (name for name in index.tasks if name in written):
        model = config.models[name]
        found = model.suggestions(contents.items, contents.layout, sizes)
        new = {
            key: each
            for key, each in found.items()
            if key not in model.model_fields_set and {key: each.value} != model.only(key)
        }
        if new:
            values = {key: each.value for key, each in new.items()}
            remarks = {key: f"{_MARK}: {each.reason}" for key, each in new.items()}
            text = editing.with_values(text, ("models", name), values, remarks)
    return text


def _heading(path: str | None, kind: str) -> str:
    return f"{layers.LOCAL}: the `photos` dataset is {path}" + f", of the kind {kind}" * (
        kind != "images"
    )


def _new_lines(found: dict[str, Any], dataset: Photos, contents: Contents) -> dict[str, Any]:
    """Return what was found, without what a person has stated in other words, or what is still in doubt."""
    skipped = set(_OF_MASKS) if contents.mask_doubt else set()
    if dataset.masks != "auto":
        skipped.add("masks")
    if (
        dataset.photos
        or dataset.label_folder != "auto"
        or dataset.splits is not None
        or (contents.doubt and "{label}" in str(found.get("photos")))
    ):
        skipped |= {"photos"} if dataset.photos else {"photos", *_OF_MASKS}
    if contents.doubt:
        skipped |= {"columns", "label_separator"}
    differing = {key: value for key, value in found.items() if value != getattr(dataset, key)}
    order = ("photos", "annotations", "masks", "manifest", "columns")
    keys = [key for key in dict.fromkeys([*order, *differing]) if key not in skipped]
    return {key: differing[key] for key in keys if differing.get(key) is not None}


def _counts(key: str, contents: Contents) -> str:
    """Say what a line of the reading gives, so that a person can check it."""
    items, layout = contents.items, contents.layout

    def named(names: list[str]) -> str:
        return console.printable(
            f"{len(names)} class{'es' * (len(names) != 1)} ({examples(names, 4)})"
        )

    if key in ("photos", "splits"):
        splits = Counter(item["split"] for item in items)
        given = ", ".join(f"{splits[split]} {split}" for split in SPLITS if splits[split])
        classes = [] if layout.get("has_boxes") else ClassTarget(layout).class_names
        groups = len({item["group"] for item in items if "group" in item})
        parts = [
            f"{len(items)} photos" + f" ({given})" * bool(given),
            named(classes) * (len(classes) > 1),
            f"{groups} groups" * bool(groups),
        ]
        return ", ".join(filter(None, parts))
    if key == "annotations" and BoxTarget.is_in(layout):
        counts = [len(boxes_of(item)) for item in items if BoxTarget.has(item)]
        return f"{sum(counts)} boxes of {named(BoxTarget(layout).class_names)} on {len(counts)} photos, of which {counts.count(0)} are empty"
    if key == "masks" and MaskTarget.is_in(layout):
        return f"the masks of {sum(map(MaskTarget.has, items))} photos, with {named(MaskTarget(layout).class_names)}"
    if key in ("manifest", "annotations"):
        return f"the targets of {sum('label' in item or 'values' in item for item in items)} photos"
    if key == "ignore":
        return f"{len(contents.ignored.get('`ignore` names them', ()))} files"
    return ""
