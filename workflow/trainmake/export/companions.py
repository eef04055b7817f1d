"""Finding another part of the same model beside an export, such as a splat's encoder beside its decoder."""

from pathlib import Path

from trainmake.artifact.meta import Meta
from trainmake.errors import UserError
from trainmake.export.formats.registry import format_of


def beside(ours: Path, ending: str) -> Path:
    return ours.with_name(f"{ours.name.removesuffix(f'.{format_of(ours).name}')}.{ending}")


def companion(ours: Path, ending: str) -> Path | None:
    """Return the file with that ending, if there is one. Raise if its record shows other weights."""
    path = beside(ours, ending)
    if not path.is_file():
        return None
    metas = (Meta.read(each.with_name(f"{each.name}.meta.json")) for each in (ours, path))
    models = (meta.inputs["model"] for meta in metas if meta and "model" in meta.inputs)
    if len({tuple(model.files.values()) for model in models}) > 1:
        raise UserError(
            f"{ours} and {path} come from different weights. Run `snakemake {ours} {path}`."
        )
    return path
