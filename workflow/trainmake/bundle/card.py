"""The model card: what a file does, how to feed it, and how far to trust it."""

import re
from typing import Any

import jinja2

from trainmake import __version__, console
from trainmake.artifact.digest import file_hash
from trainmake.artifact.store import Results
from trainmake.bundle.sample import Sample
from trainmake.errors import UserError
from trainmake.export.formats.registry import format_of
from trainmake.export.loading import Exported
from trainmake.overview import privacy, shipping
from trainmake.pipeline import lineage
from trainmake.stages.model import verdict


def _plain(value: object) -> str:
    """Escape what Markdown would take for markup. An underscore inside a word is none."""
    return re.sub(r"[\\`*<>\[\]|&~#]|\b_|_\b", r"\\\g<0>", console.printable(str(value)))


def _record(exported: Exported, sha256: str) -> dict[str, Any] | None:
    """Return what the work folder knows of the file, or None if the file has left its record behind."""
    try:
        root = lineage.trace(exported.path, Results().store)
    except UserError:
        return None
    if root.meta is None or sha256 not in (each.sha256 for each in root.meta.files.values()):
        return None
    summary, parents = root.meta.summary, (each.meta for each in root.parents)
    model = next((meta.summary for meta in parents if meta and meta.stage == "model"), {})
    index = next((n.meta.summary for n in root.walk() if n.meta and n.meta.stage == "index"), {})
    kind = format_of(exported.path)
    metas = filter(None, (node.meta for node in root.walk()))
    hide = privacy.hider([read.path for meta in metas for read in meta.inputs.values()])
    return {
        "score": None if kind.part else shipping.score(summary, model),
        "decisions": list(verdict.decisions(model | summary.get("scores", {}))),
        "warnings": list(map(hide, (*verdict.cautions(model), *summary.get("warnings", ())))),
        "remarks": kind.remarks(summary),
        "timing": shipping.timing(summary),
        "agreement": shipping.agreement(summary),
        "networks": list(map(hide, lineage.architectures(root))),
        "n_train": index.get("n_train"),
        "is_demo": bool(model.get("demo")),
    }


def text(exported: Exported, test: Sample, *, has_page: bool) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("trainmake.bundle", ""),
        finalize=_plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["plain"] = shipping.plain
    sha256 = file_hash(exported.path)
    record = _record(exported, sha256)
    if record is None:
        console.warn(
            f"{exported.path} has no meta.json of its own beside it, so the card has no scores"
        )
    return templates.get_template("card.md").render(
        file=exported.path.name,
        size=console.size(exported.path.stat().st_size),
        sha256=sha256,
        runtime=format_of(exported.path).runtime().name,
        about=exported.about,
        how=exported.about["preprocessing"],
        record=record,
        test=test,
        has_page=has_page,
        version=__version__,
    )
