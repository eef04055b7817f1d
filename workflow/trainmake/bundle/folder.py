"""The files of a bundle, and writing them."""

import json
from pathlib import Path

from trainmake import console, older_releases
from trainmake.artifact import files
from trainmake.bundle import card, sample
from trainmake.errors import UserError, examples
from trainmake.export import pictures
from trainmake.export.formats.onnx import Onnx
from trainmake.export.formats.registry import format_of
from trainmake.export.loading import Exported

_DESCRIPTION = "model.json"
_PAGE = Path(__file__).with_name("page")
_PAGE_TASKS = ("classification", "regression", "detection")
"""The tasks on photos that `page/answers.js` can show."""


def _has_page(exported: Exported, task: str | None) -> bool:
    kind = exported.about["preprocessing"]["kind"]
    can_show = kind == "latent" or (kind in pictures.KINDS and task in _PAGE_TASKS)
    return can_show and isinstance(format_of(exported.path), Onnx)


def _contents(exported: Exported, threads: int) -> dict[str, bytes]:
    path, about = exported.path, exported.about
    task = about.get("task") or older_releases.implied_task(about)
    test, has_page = sample.of(exported, threads), _has_page(exported, task)
    labels = about.get("classes") or about.get("values")
    contents = {
        path.name: path.read_bytes(),
        "README.md": card.text(exported, test, has_page=has_page).encode(),
    }
    if labels:
        contents["labels.txt"] = "".join(
            f"{console.printable(str(each))}\n" for each in labels
        ).encode()
    contents |= {f"test/{name}": data for name, data in test.files.items()}
    if has_page:
        contents |= {each.name: each.read_bytes() for each in sorted(_PAGE.iterdir())}
    # This file comes first, so that the same command can finish a bundle that was cut short.
    described = {"file": path.name, **about, "task": task, "bundle": [_DESCRIPTION, *contents]}
    return {_DESCRIPTION: json.dumps(described, indent=2).encode()} | contents


def _earlier_files(folder: Path) -> list[str]:
    """Return the files of the bundle that is in the folder, if there is one."""
    about = files.read_json(folder / _DESCRIPTION)
    listed = about.get("bundle", []) if isinstance(about, dict) else []
    return [name for name in listed if (folder / name).resolve().is_relative_to(folder.resolve())]


def write(exported: Exported, folder: Path, threads: int) -> list[str]:
    """Write the bundle, in place of any earlier one, and return the names at its top."""
    contents, earlier = _contents(exported, threads), _earlier_files(folder)
    if taken := [name for name in contents if name not in earlier and (folder / name).exists()]:
        raise UserError(
            f"{folder} has its own {examples(taken)}. Give a new folder for the bundle."
        )
    for name in set(earlier) - contents.keys():
        (folder / name).unlink(missing_ok=True)
    for name, data in contents.items():
        files.write(folder / name, data)
    return list(dict.fromkeys(name.partition("/")[0] for name in contents))
