"""A source: the hashes of a user's weights or Python file, or of a model from Hugging Face."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, Literal

from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import InputFacts, Meta, Summary
from trainmake.artifact.store import Entry, Store
from trainmake.errors import UserError
from trainmake.pipeline.graph import Circle, Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import FileStage, Stage
from trainmake.pipeline.worker import Worker
from trainmake.train import run
from trainmake.userfiles import listing, recorded
from trainmake.userfiles.hashes import Hashes
from trainmake.userfiles.imports import modules_beside
from trainmake.userfiles.listing import Listing

Role = Literal["weights", "code", "hub", "file"]
"""What a reference names: weights or a run id, `file.py:name`, a folder or a Hugging Face name, or any path."""


def _architecture(config: Path) -> dict[str, str]:
    """Return the summary's entry that names a timm or transformers network, if `config` describes one."""
    about = files.read_json(config) if config.is_file() else None
    name = isinstance(about, dict) and (about.get("architecture") or about.get("model_type"))
    return {"architecture": str(name)} if name else {}


class _Source(FileStage):
    kind = "source"
    pattern = PathPattern("sources/{source}/meta.json")
    content = (recorded.LIST,)
    takes_turn = False
    mem_mb = 1000

    _hashes: dict[str, str]
    _network: dict[str, str]

    def __init__(self, graph: Graph, name: str, place: str, settings: dict[str, Any]) -> None:
        label = re.sub(r"[^A-Za-z0-9_-]+", "-", PurePath(name).name)[:40]
        super().__init__(graph, source=f"{label}-{value_hash([f'source:{name}', settings])[:8]}")
        self.name = name
        self.place = place
        self.settings = settings

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"source": one_of(stage.path.name for stage in graph.listed if type(stage) is cls)}

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        sources = (stage for stage in graph.listed if type(stage) is cls)
        return next(stage for stage in sources if stage.path.name == wildcards["source"])

    @classmethod
    def needed(cls, graph: Graph, key: str, place: str, *arguments: Any) -> Mapping[str, Stage]:
        return {key: source(graph, place, *arguments)}

    def _hash(
        self, worker: Worker, root: Path, found: Listing, path: str, settings: dict[str, Any]
    ) -> Meta:
        present = [stat for stat in found.files if stat[1] >= 0]
        self._hashes = Hashes(worker.store, root, worker.threads).of(present)
        self._network = _architecture(root / "config.json")
        data = InputFacts(path=path, fingerprint=value_hash(self._hashes), files=self._hashes)
        return Meta.begin(self.kind, self.version, settings, {"data": data})

    def build(self, worker: Worker, entry: Entry) -> Summary:
        recorded.write_list(entry, self._hashes)
        return {"n_files": len(self._hashes), **self._network}


class Source(_Source):
    """A local file or folder, or the newest weights of a stored run.

    A Python file comes with the modules that it imports from beside it.
    """

    minutes = 30

    def __init__(self, graph: Graph, name: str, place: str, role: Role) -> None:
        super().__init__(graph, name, place, {})
        self._results = graph.results
        self._is_run = role == "weights" and run.is_run_id(name)
        self._is_code = name.endswith(".py")
        self._watch = graph.plan.watch(f"source:{name}", self._scan)
        self.watches = self._watch.digest
        try:
            self._maker = graph.maker_of(listing.user_path(name))
        except Circle:
            raise UserError(
                f"config: {place}: {name} is made by this model, or from it, so every run would replace what it starts from. "
                "To train further, append to `phases`, or give a run id from `trainmake status` as `init_from`. "
                "To use the file as it is now, copy it out of results/."
            ) from None
        self._may_fetch = bool(self._is_run and self._watch.problem and graph.config.remote)
        self.problem = None if self._maker or self._may_fetch else self._watch.problem

    @property
    def upstream(self) -> list[Stage]:
        return [self._maker] if self._maker else []

    def _path(self) -> str:
        if not self._is_run:
            return self.name
        weights = run.find(self._results.store, self.name).last_weights()
        if weights is None:
            raise UserError(f"run {self.name} has saved no weights yet.")
        return str(weights)

    def _scan(self) -> Listing:
        path = listing.require(self._path(), self.place)
        if self._is_code and (beside := modules_beside(path)):
            names = (str(each.relative_to(path.parent)) for each in (path, *beside.values()))
            return listing.scan(path.parent, names)
        return listing.scan(path, without=self._results.root)

    def is_at_hand(self, store: Store) -> bool:
        return self._watch.problem is None

    def paths(self) -> list[Path]:
        """Return the source's files as they are now. Raise if they cannot be listed."""
        found, root = self._scan(), listing.user_path(self._path())
        return [
            (root.parent if name and root.is_file() else root) / name
            for name, size, *_ in found.files
            if size >= 0
        ]

    def examine(self, worker: Worker) -> Meta:
        if self._may_fetch:
            worker.fetcher.run(self.name)
        # Another job of this run may have published the file since the plan was made.
        found = self._scan() if self._maker or self._may_fetch else self._watch.listing()
        self.watches = found.digest()
        path = self._path()
        root = listing.user_path(path)
        if self._is_code and root.is_file() and found.files[0][0]:
            return self._hash(worker, root.parent, found, str(root.parent), {"file": root.name})
        return self._hash(worker, root, found, path, {})

    def also_kept(self, store: Store) -> Iterable[Entry]:
        named = (each.entry for each in run.runs(store) if self._is_run)
        return [entry for entry in named if entry.fingerprint.startswith(self.name)]


class Download(_Source):
    """A model on Hugging Face. The first run resolves its revision, and later ones need no network."""

    minutes = 60
    watches = "hub"

    def __init__(
        self, graph: Graph, name: str, place: str, revision: str | None, remote_code: bool
    ) -> None:
        super().__init__(
            graph, name, place, {"hub": name, "revision": revision, "remote_code": remote_code}
        )
        self._revision = revision
        self._suffixes = (*recorded.HUB_SUFFIXES, *([".py"] if remote_code else []))

    def _cached(self, store: Store) -> Path | None:
        pinned = store.pin("revision", self.settings).get()
        if pinned:
            root = recorded.hub_folder(self.name, pinned["commit"])
            return root if all((root / file).exists() for file in pinned["files"]) else None
        return None

    def is_at_hand(self, store: Store) -> bool:
        return self._cached(store) is not None

    def _download(self, store: Store) -> Path:
        from trainmake.userfiles import hub

        pin = store.pin("revision", self.settings)
        pinned = pin.get() or {"commit": self._revision, "files": []}
        names = [name for name in pinned["files"] if name.endswith(self._suffixes)]
        root = hub.download(self.name, pinned["commit"], self._suffixes, names, self.place)
        pin.set(
            {"commit": root.name, "files": names or [stat[0] for stat in listing.scan(root).files]}
        )
        return root

    def examine(self, worker: Worker) -> Meta:
        root = self._cached(worker.store) or self._download(worker.store)
        # Other programs share Hugging Face's cache, and may have added files since the download.
        names = worker.store.pin("revision", self.settings).get()["files"]
        used = listing.scan(root, (name for name in names if name.endswith(self._suffixes)))
        settings = self.settings | {"revision": root.name}
        return self._hash(worker, root, used, f"hf://{self.name}", settings)


def source(
    graph: Graph,
    place: str,
    role: Role,
    reference: str,
    revision: str | None = None,
    remote_code: bool = False,
) -> Stage:
    """Return the `Source` or `Download` stage for the reference at `place` in the config."""
    name = reference.rpartition(":")[0] if role == "code" else reference
    looks_remote = role == "hub" and re.fullmatch(r"[A-Za-z0-9][\w.-]*/[\w.-]+", name)
    if looks_remote and not listing.user_path(name).exists():
        return graph.job(Download, name, place, revision, remote_code)
    return graph.job(Source, name, place, role)
