"""A file's lineage: the records that lead from it down to the data and weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.digest import file_hash
from trainmake.artifact.meta import InputFacts, Meta
from trainmake.artifact.packs import hash_of
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Store
from trainmake.errors import UserError
from trainmake.userfiles import recorded


@dataclass
class Node:
    label: str
    fingerprint: str
    meta_path: Path
    meta: Meta | None
    """None where the record is gone or damaged."""
    read: dict[str, str] = field(default_factory=dict)
    """The hashes that this node's files had when its child read them."""
    parents: list["Node"] = field(default_factory=list)
    is_run: bool = False
    is_elsewhere: bool = False
    """Whether only a tag's record of it is here, because the tag was handed over without its work."""

    @property
    def reads_user_files(self) -> bool:
        return self.meta is not None and recorded.has_list(self.meta)

    def walk(self) -> Iterator["Node"]:
        """Yield this node and its ancestors, each once."""
        seen, waiting = set(), [self]
        while waiting:
            node = waiting.pop()
            if id(node) not in seen:
                seen.add(id(node))
                yield node
                waiting += reversed(node.parents)


def trace(file: Path, store: Store) -> Node:
    if not file.exists():
        raise UserError(f"{file} does not exist.")
    candidates = [file, file / "meta.json", file.with_name(f"{file.name}.meta.json")]
    candidates += (folder / "meta.json" for folder in file.parents[:2])
    records = [path for path in candidates if path.name.endswith("meta.json") and path.is_file()]
    for record in records:
        meta = Meta.read(record)
        if meta is None:
            raise UserError(f"{record} is damaged.")
        inside = file.relative_to(record.parent).as_posix()
        listed = file in (record, record.parent) or inside in meta.files
        # An export may have been renamed with its record.
        if not listed and record.name != "meta.json" and len(meta.files) == 1:
            meta.files, listed = {file.name: next(iter(meta.files.values()))}, True
        if listed:
            tag = tags.read_record(record.parent)
            root = Node(str(file), meta.fingerprint, record, meta)
            return _Tracer(store, tag.lineage if tag else {}).with_parents(root)
    raise UserError(f"no meta.json beside {file} lists it, so trainmake did not make it.")


@dataclass
class _Tracer:
    store: Store
    kept: Mapping[str, Meta]
    """A tag's own records. They override the store's, which may name other inputs of the same content."""
    _nodes: dict[object, Node] = field(default_factory=dict)

    def with_parents(self, node: Node) -> Node:
        if node.meta and not node.reads_user_files:
            runs = [self._run(node.meta.after)] if node.meta.after else []
            found = [*runs, *map(self._input, node.meta.inputs.values())]
            for parent in found:
                key = (parent.meta_path, *parent.read.items())
                if key not in self._nodes:
                    self._nodes[key] = self.with_parents(parent)
                node.parents.append(self._nodes[key])
        return node

    def _run(self, fingerprint: str) -> Node:
        entry = self.store.entry(fingerprint)
        meta = entry.meta() and self.kept.get(fingerprint, entry.meta())
        label = f"run {fingerprint[:12]}"
        return Node(label, fingerprint, entry.folder / "meta.json", meta, is_run=True)

    def _input(self, read: InputFacts) -> Node:
        """Return an input's node: as published, or from the store if a newer result has replaced it."""
        record, label = Path(read.path), read.path.removesuffix("/meta.json")
        meta = Meta.read(record)
        if record.exists() and meta is None:
            return Node(label, read.fingerprint, record, None)
        if meta is None or meta.fingerprint != read.fingerprint:
            record = self.store.entry(read.fingerprint).folder / "meta.json"
            label, meta = f"{label} (an earlier one, in the store)", Meta.read(record)
        is_elsewhere = read.fingerprint in self.kept and not record.parent.exists()
        if is_elsewhere:
            label = f"{read.path.removesuffix('/meta.json')} (not in this store)"
        meta = self.kept.get(read.fingerprint, meta)
        return Node(label, read.fingerprint, record, meta, read.files, is_elsewhere=is_elsewhere)


def tree(root: Node) -> list[str]:
    """Draw the lineage as lines of text. Each ancestor appears once, under the first result that needs it."""
    lines: list[str] = []
    seen = {root.fingerprint}

    def draw(node: Node, first: str, rest: str) -> None:
        lines.append(f"{first}{node.label}  [{_about(node)}]")
        if node.meta and node.reads_user_files:
            data, summary = node.meta.inputs["data"], node.meta.summary
            unit = "items" if "n_items" in summary else "files"
            count = f"{summary[f'n_{unit}']} {unit}"
            lines.append(
                f"{rest}└─ {data.path}  [{count}, content {data.fingerprint[:12]}{', drawn demo data' * bool(summary.get('demo'))}]"
            )
        new = list({p.fingerprint: p for p in node.parents if p.fingerprint not in seen}.values())
        seen.update(parent.fingerprint for parent in new)
        for parent in new:
            last = parent is new[-1]
            draw(parent, rest + ("└─ " if last else "├─ "), rest + ("   " if last else "│  "))

    draw(root, "", "")
    return list(map(console.printable, lines))


def _about(node: Node) -> str:
    meta = node.meta
    if meta is None:
        return f"{node.fingerprint[:12]}, its record is gone"
    shown = ("recipe", "steps", "batch", "lr", "resolution", "revision", "format", "precision")
    carried = meta.summary.get("carried", {})
    values = meta.settings | carried.get("made_with", {})
    settings = [f"{key} {values[key]}" for key in shown if values.get(key) is not None]
    if carried:
        settings.append(f"carried over from trainmake {carried['trainmake']}")
    named = ("architecture", "int8_method", "score_threshold", "reject_threshold")
    settings += [f"{key} {meta.summary[key]}" for key in named if key in meta.summary]
    return ", ".join(
        [f"{meta.stage} {meta.fingerprint[:12]}", *settings, str(meta.run.get("finished", ""))[:10]]
    )


def verify(root: Node, store: Store, *, data: bool) -> tuple[int, list[str]]:
    """Hash every file in the lineage again. Return the number of files checked, and the problems."""
    hashes: dict[Path, str] = {}
    problems: list[str] = []

    def check(path: Path, wanted: str) -> bool:
        if path not in hashes:
            hashes[path] = file_hash(path) if path.is_file() else ""
        if hashes[path] != wanted:
            problems.append(
                f"{path} {'does not match its recorded hash' if hashes[path] else 'is missing'}"
            )
        return hashes[path] == wanted

    for node in root.walk():
        meta = node.meta
        if meta is None:
            # The model holds its own last checkpoint, so a run that `gc` removed is no fault.
            if node.meta_path.exists() or not node.is_run:
                problems.append(
                    f"{node.meta_path}, the record of {node.label}, is missing or damaged"
                )
            continue
        if not meta.is_consistent() or meta.fingerprint != node.fingerprint:
            problems.append(f"{node.meta_path} does not match its fingerprint")
        if node.is_elsewhere:
            continue
        folder, entry = node.meta_path.parent, store.entry(meta.fingerprint)
        stored = entry.meta()
        if stored and stored.lists:
            hashes |= {entry.folder / n: entry.hash_of(stored, n) or "" for n in stored.lists}
        sound = [check(folder / name, facts.sha256) for name, facts in meta.files.items()]
        for name in entry.packs():
            if not check(store.packs.root / name, hash_of(name)):
                store.packs.doubt(store.packs.root / name)
        for name, digest in node.read.items():
            check(folder / name, digest)
        for name, facts in (stored.files if stored else {}).items():
            copy, published = entry.folder / name, folder / name
            if not (copy.exists() and published.exists() and copy.samefile(published)):
                check(copy, facts.sha256)
        if data and node.reads_user_files and all(sound):
            place = recorded.origin(meta)
            if not place.exists():
                problems.append(
                    f"{place} is not here, so its files cannot be checked (--no-data leaves them out)"
                )
                continue
            for line in Result(folder, meta, store).lines(recorded.LIST):
                check(place / line["name"], line["sha256"])
    return len(hashes), list(dict.fromkeys(problems))


def architectures(root: Node) -> list[str]:
    """Return the published networks that a result's own model is built on, without those of its teachers."""
    found, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        meta = node.meta
        if meta is None or meta.stage == "teacher":
            continue
        name = meta.summary.get("architecture") or meta.settings.get("hub")
        if name:
            found.append(name)
        # A probe is built on the backbone of its features, and other models only learn from one.
        is_taught = meta.stage != "features" and "data" in meta.inputs
        waiting += (
            p for p in node.parents if not (is_taught and p.meta and p.meta.stage == "features")
        )
    return list(dict.fromkeys(found))
