"""What the report shows of a dataset."""

import io
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainmake.artifact import files
from trainmake.artifact.publish import Result
from trainmake.cache.reading import open_table
from trainmake.drawing import sheets
from trainmake.overview.report.pictures import embedded
from trainmake.pipeline.graph import State
from trainmake.pipeline.stage import Stage
from trainmake.stages.images import Images
from trainmake.stages.index import Index
from trainmake.tables.index import name_of
from trainmake.targets.classes import ClassTarget
from trainmake.targets.registry import targets_in

_SKIPPED_SHOWN = 200
_PHOTOS_SHOWN = 36
_SHEET_BYTES = 150_000


def dataset(state: State, name: str) -> dict[str, Any]:
    graph, index = state.graph, state.graph.job(Index, name)
    caches = [s for s in graph.listed if s.inputs.get("index") is index and state.current(s)]
    lists = filter(Path.exists, (stage.path / "skipped.jsonl" for stage in caches))
    skipped = {name_of(line): line["reason"] for path in lists for line in files.read_lines(path)}
    images = [stage for stage in caches if isinstance(stage, Images) and _has_rows(state, stage)]
    largest = max(images, key=lambda stage: max(stage.sides), default=None)
    sheet = next((path for stage in caches if (path := stage.path / "sheet.png").exists()), None)
    meta = state.current(index)
    return {
        "name": name,
        "settings": graph.config.datasets[name],
        "problem": state.problem(index),
        "summary": meta.summary if meta else None,
        "n_skipped": len(skipped),
        "skipped": list(itertools.islice(skipped.items(), _SKIPPED_SHOWN)),
        "photos": _photos(state, largest) if largest else [],
        "sheet": embedded(sheet.read_bytes(), _SHEET_BYTES) if sheet and not largest else None,
    }


def _has_rows(state: State, cache: Stage) -> bool:
    meta = state.current(cache)
    return meta is not None and not Result(cache.path, meta, state.store).lacks_packs


def _photos(state: State, cache: Stage) -> list[dict[str, str]]:
    """Return thumbnails sampled evenly from the cache, in class order, each with its label or name."""
    meta = state.current(cache)
    assert meta is not None
    result = Result(cache.path, meta, state.store)
    table = open_table(result)
    layout = result.json("layout.json")
    targets = targets_in(layout)
    labels = list(map(ClassTarget(layout).numbers, table.records))
    order = sorted(range(len(table)), key=lambda row: (not labels[row], labels[row]))
    shown = []
    for row in (order[place] for place in sheets.spread(len(order), _PHOTOS_SHOWN)):
        picture = Image.fromarray(table.take(np.array([row]))["images"][0])
        picture.thumbnail((128, 128))
        png = io.BytesIO()
        picture.save(png, "PNG")
        record = table.records[row]
        captions = (target.caption(record) for target in targets if target.has(record))
        source = embedded(png.getvalue(), 2 * _SHEET_BYTES // _PHOTOS_SHOWN)
        label = ", ".join(filter(None, captions)) or str(record["id"]).rpartition("/")[2]
        about = f"{record['id']} ({record['split']})"
        shown.append({"picture": source, "label": label, "about": about})
    return shown
