"""The files of a bundle, and writing them."""

import json
from pathlib import Path

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import bytes_hash, file_hash
from trainmake.bundle import card, sample
from trainmake.errors import UserError, examples
from trainmake.export import pictures
from trainmake.export.companions import companion
from trainmake.export.formats.onnx import Onnx, SamplerOnnx
from trainmake.export.formats.registry import format_of
from trainmake.export.loading import Exported, load
from trainmake.tasks.base import PhotoTask
from trainmake.tasks.registry import task_name, task_of

_DESCRIPTION = "model.json"
_PAGE = Path(__file__).with_name("page")


def _has_page(exported: Exported) -> bool:
    task, kind = task_of(exported.about), exported.about["preprocessing"]["kind"]
    can_show = task.has_page and kind in (
        pictures.KINDS if isinstance(task, PhotoTask) else ["latent"]
    )
    return can_show and "tile" not in exported.about and isinstance(format_of(exported.path), Onnx)


def _contents(exported: Exported) -> dict[str, bytes]:
    path, about = exported.path, exported.about
    test, has_page, labels = sample.of(exported), _has_page(exported), task_of(about).labels
    takes_codes = about["preprocessing"]["kind"] == "latent"
    sampler = companion(path, SamplerOnnx.name) if takes_codes else None
    contents = {each.name: each.read_bytes() for each in (path, sampler) if each}
    if sampler:
        (shape,) = load(sampler, exported.threads).about["input_shapes"].values()
        about = about | {"sampler": {"file": sampler.name, "noise": shape[0]}}
    text = card.text(exported._replace(about=about), test, has_page=has_page)
    contents["README.md"] = text.encode()
    if labels:
        contents["labels.txt"] = "".join(
            f"{console.printable(str(each))}\n" for each in labels
        ).encode()
    contents |= {f"test/{name}": data for name, data in test.files.items()}
    if has_page:
        contents |= {each.name: each.read_bytes() for each in sorted(_PAGE.iterdir())}
    hashes = {name: bytes_hash(data) for name, data in contents.items()}
    described = {"file": path.name, **about, "task": task_name(about), "bundle": hashes}
    return contents | {_DESCRIPTION: json.dumps(described, indent=2).encode()}


def _untouched(folder: Path) -> set[str]:
    """Return the files of an earlier bundle in the folder that nobody has edited."""
    about = files.read_json(folder / _DESCRIPTION)
    if not isinstance(about, dict) or not isinstance(hashes := about.get("bundle"), dict):
        return set()
    inside = (name for name in hashes if (folder / name).resolve().is_relative_to(folder.resolve()))
    there = (name for name in inside if (folder / name).is_file())
    return {_DESCRIPTION, *(name for name in there if file_hash(folder / name) == hashes[name])}


def write(exported: Exported, folder: Path) -> list[str]:
    """Write the bundle, in place of any earlier one, and return the names at its top."""
    contents, earlier = _contents(exported), _untouched(folder)
    # A file that is already right may be from a bundle that was cut short.
    differing = (
        n for n in contents if (folder / n).exists() and (folder / n).read_bytes() != contents[n]
    )
    taken = [name for name in differing if name not in earlier]
    if taken:
        raise UserError(
            f"{folder} has its own {examples(taken)}, which the bundle would replace. Move that away, or give a new folder."
        )
    for name in earlier - contents.keys():
        (folder / name).unlink()
    for name, data in contents.items():
        files.write(folder / name, data)
    return list(dict.fromkeys(name.partition("/")[0] for name in contents))
