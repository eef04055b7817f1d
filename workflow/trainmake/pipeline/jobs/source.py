"""The source job: hash a user's weights or Python file, or download a model and hash that."""

from pathlib import Path
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import InputRecord, Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.resolve import source_pin
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry, Pin
from trainmake.data import listing
from trainmake.data.hashes import changed, hash_files
from trainmake.errors import UserError
from trainmake.pipeline.jobs.worker import Worker
from trainmake.pipeline.plan import source_path


def run(worker: Worker, stage: Stage) -> None:
    settings = dict(stage.settings)
    if "hub" in settings:
        root = _download(settings, stage.args["place"])
        settings["revision"], path = root.name, f"hf://{settings['hub']}"
        found = [
            stat for stat in listing.scan(root).files if Path(stat[0]).suffix in _suffixes(settings)
        ]
    else:
        found = worker.graph.plan.listing(stage.args["key"]).files
        root = listing.user_path(path := source_path(stage.args["need"]))
    hashes = dict(
        sorted(hash_files(root, [stat for stat in found if stat[1] >= 0], worker.threads).items())
    )

    def write(entry: Entry) -> dict[str, Any]:
        files.write_lines(
            entry.folder / "files.jsonl",
            ({"name": name, "sha256": digest} for name, digest in hashes.items()),
        )
        return {"n_files": len(hashes)}

    record = Meta.begin(
        stage.kind,
        stage.version,
        settings,
        {"data": InputRecord(path=path, fingerprint=value_hash(hashes), files=hashes)},
    )
    source_pin(stage).set(worker.produce(stage, record, write).fingerprint)


def _suffixes(settings: dict[str, Any]) -> tuple[str, ...]:
    return (
        (".json", ".safetensors", ".py") if settings["remote_code"] else (".json", ".safetensors")
    )


def _cached(name: str, commit: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE) / f"models--{name.replace('/', '--')}" / "snapshots" / commit


def _download(settings: dict[str, Any], place: str) -> Path:
    """The first run resolves the revision. Later ones need no network while the files are cached."""
    import huggingface_hub

    name, pin = settings["hub"], Pin(["revision", settings])
    pinned = pin.get()
    if pinned and all(
        (_cached(name, pinned["commit"]) / file).exists() for file in pinned["files"]
    ):
        return _cached(name, pinned["commit"])
    try:
        revision = pinned["commit"] if pinned else settings["revision"]
        root = Path(
            huggingface_hub.snapshot_download(
                name,
                revision=revision,
                allow_patterns=[f"*{suffix}" for suffix in _suffixes(settings)],
            )
        )
    except Exception as fault:  # its errors share no base class
        reason = str(fault).strip().partition("\n")[0]
        raise UserError(
            f"{place}: '{name}' is not a folder here, and could not be downloaded from Hugging Face: {reason}"
        ) from fault
    pin.set({"commit": root.name, "files": [stat[0] for stat in listing.scan(root).files]})
    return root


def origin(meta: Meta) -> Path:
    """Where the files behind an index or a source are."""
    if "hub" in meta.settings:
        return _cached(meta.settings["hub"], meta.settings["revision"])
    return listing.user_path(meta.inputs["data"].path)


def locate(result: Result, threads: int) -> Path:
    """The same place, once its files are known to match their hashes."""
    root, wanted = (
        origin(result.meta),
        {line["name"]: line["sha256"] for line in result.lines("files.jsonl")},
    )
    hashes = hash_files(root, listing.scan(root, wanted).files, threads)
    for name, digest in wanted.items():
        if hashes.get(name) != digest:
            (result.folder / "meta.json").unlink(missing_ok=True)
            raise changed(root / name)
    return root
