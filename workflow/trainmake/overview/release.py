"""A model as it was shipped, in a tag or in results/ now: its exports, lineage and data."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Store
from trainmake.config.reading import read_yaml
from trainmake.errors import UserError, examples
from trainmake.pipeline import lineage
from trainmake.pipeline.carryover import CARRIED_FROM
from trainmake.pipeline.changes import changed_settings, shared_keys
from trainmake.pipeline.graph import Graph, State
from trainmake.pipeline.learning import Learning
from trainmake.pipeline.learnt import Learnt
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate_recorded
from trainmake.pipeline.worker import Worker
from trainmake.stages.export import Export, published_exports
from trainmake.stages.index import contents_of
from trainmake.stages.model.spec import ModelSpec
from trainmake.tables.index import Contents, Item, file_of
from trainmake.targets.changes import described
from trainmake.userfiles import listing, recorded

if TYPE_CHECKING:
    from torch import nn

    from trainmake.recipes.base import Recipe


class CachedModel(NamedTuple):
    """A release's network, with the cached rows that it can be scored on."""

    on_rows: Callable[[Collection[object]], "Recipe"]
    """Gives the recipe with only the val rows that have these ids."""
    network: "nn.Module"


def _meta(node: lineage.Node) -> Meta:
    if node.meta is None:
        raise UserError(f"the record of {node.label} is gone. Try `trainmake pull`.")
    return node.meta


def _inputs(node: lineage.Node) -> dict[str, lineage.Node]:
    parents = [parent for parent in node.parents if not parent.is_run]
    return dict(zip(_meta(node).inputs, parents, strict=False))


def present_exports(state: State) -> list[Export]:
    """Return the published exports, current and configured ones first. Warn of each stale one."""
    stages = published_exports(state.graph)
    for stage in stages:
        problem = state.problem(stage)
        if problem:
            console.warn(f"{stage.path} is taken as it is, though it is {problem}")
    return sorted(stages, key=lambda s: (not state.current(s), s not in state.graph.listed))


def _of_one_model(exports: list[Path], store: Store) -> list[Path]:
    """Keep the exports with the same weights as the first. A format that was not rebuilt has older ones."""
    models = [_meta(lineage.trace(path, store)).inputs["model"].files for path in exports]
    return [path for path, model in zip(exports, models, strict=True) if model == models[0]]


def _run_changes(before: lineage.Node, after: lineage.Node) -> Iterator[str]:
    """Yield the changes that only two models' training runs record: precision and `init_from`."""

    def facts(model: lineage.Node) -> tuple[set[str], object]:
        runs = []
        while run := next((parent for parent in model.parents if parent.is_run), None):
            runs += [run.meta] if run.meta else []
            model = run
        starts = [run.inputs["init_from"].files for run in runs if "init_from" in run.inputs]
        return {run.settings["precision"] for run in runs}, starts

    (was, old_start), (now, new_start) = facts(before), facts(after)
    if was and now:
        if was != now:
            yield f"precision went from {examples(sorted(was))} to {examples(sorted(now))}"
        if old_start != new_start:
            yield "its init_from changed"


@dataclass
class Release:
    title: str
    name: str
    exports: list[Path]
    store: Store
    graph: Callable[[Path], Graph]
    """Returns the job graph of the config that made one of the exports."""
    data_folders: list[Path]
    """The folders of the present config's datasets."""

    @classmethod
    def all_in(cls, title: str, now: Graph) -> dict[str, "Release"]:
        """Return each model's release by name, from the tag `title`, or from results/ for `now`."""
        if title == tags.NOW:
            paths, graph = [stage.path for stage in present_exports(State(now))], lambda export: now
        else:
            tag = tags.Tag(now.results, title)
            record = tag.record()
            paths = [tag.folder / name for name in record.exports]

            def graph(export: Path) -> Graph:
                config = tag.folder / (record.configs.get(export.name) or tags.CONFIG)
                return Graph(Plan(validate_recorded(read_yaml(config))), now.kinds)

        files = defaultdict(list)
        for path in paths:
            files[path.name.partition(".")[0]].append(path)
        store = now.results.store
        folders = [listing.user_path(d.path) for d in now.config.datasets.values() if d.path]
        return {
            name: cls(title, name, _of_one_model(found, store), store, graph, folders)
            for name, found in files.items()
        }

    @functools.cached_property
    def _export(self) -> lineage.Node:
        return lineage.trace(self.exports[0], self.store)

    @property
    def model(self) -> Meta:
        return _meta(_inputs(self._export)["model"])

    def has_weights_of(self, other: "Release") -> bool:
        ours, theirs = (_meta(each._export).inputs["model"].files for each in (self, other))
        return ours == theirs

    def metadata(self, export: Path) -> dict[str, Any]:
        """What is recorded inside an export, from its meta.json."""
        return _meta(lineage.trace(export, self.store)).summary["metadata"]

    def _result(self, node: lineage.Node) -> Result:
        if node.is_elsewhere:
            raise UserError(
                f"that needs {node.label}. Run `trainmake push {self.title} --with-work` where the tag was made, and pull it again."
            )
        return Result(node.meta_path.parent, _meta(node), self.store)

    @functools.cached_property
    def index(self) -> Result | None:
        """The index of the model's dataset, which is also that of its teachers."""
        nodes = (node for node in self._export.walk() if node.meta and node.meta.stage == "index")
        return next(map(self._result, nodes), None)

    @functools.cached_property
    def contents(self) -> Contents:
        return contents_of(self.index) if self.index else Contents([], {})

    def data_since(self, old: "Release") -> str:
        """Summarise how the data changed. Labels in arrays or side files show only as changed files."""
        words = described(old.contents, self.contents)
        if words:
            return words
        lists = (each.index.lines(recorded.LIST) if each.index else () for each in (old, self))
        before, after = ({line["name"]: line["sha256"] for line in lines} for lines in lists)
        names = [name for name, digest in after.items() if before.get(name, digest) != digest]
        return f"the same items, but {examples(names)} changed" if names else ""

    @functools.cached_property
    def learnt(self) -> Learnt:
        return Learning(self.store).of_export(
            self.exports[0], _meta(self._export).summary["metadata"]["fingerprint"]
        )

    def folder_of(self, items: Sequence[Item]) -> Path:
        """Return the folder that has most of the items' files. A pulled tag names another machine's."""
        assert self.index is not None
        folders = [*self.data_folders, recorded.origin(self.index.meta)]
        wanted = [file_of(item) for item in items[:200]]
        return max(reversed(folders), key=lambda f: sum((f / name).is_file() for name in wanted))

    def changes_since(self, old: "Release") -> list[str]:
        """List the changes in the model's settings, in those of its inputs, and in the user's files."""
        seen: set[str] = set()

        def changes(before: lineage.Node, after: lineage.Node, place: str) -> Iterator[str]:
            if before.fingerprint == after.fingerprint or after.fingerprint in seen:
                return
            seen.add(after.fingerprint)
            was, now = _meta(before), _meta(after)
            if was.fingerprint == now.settings.get(CARRIED_FROM):
                return
            if now.stage == "source":
                yield f"its {place} ({now.inputs['data'].path}) changed"
                return
            # Omit `model`: a stage that runs a model repeats that model's settings there.
            then, since = ({**each.settings, "model": None} for each in (was, now))
            if was.version != now.version:  # each version of a stage records its own set of keys
                since = {key: value for key, value in since.items() if value is not None}
                then, since = shared_keys(then, since), shared_keys(since, then)
            yield from changed_settings(then, since, "" if place == "model" else place)
            of = "" if place == "model" else f"{place}: "
            yield from (of + change for change in _run_changes(before, after))
            earlier, later = _inputs(before), _inputs(after)
            for key in earlier.keys() | later.keys():
                named = key.removesuffix("_train").removesuffix("_val").removesuffix("_test")
                if key not in earlier or key not in later:
                    yield f"it {'now has' if key in later else 'no longer has'} `{named}`"
                else:
                    inside = place if key == "model" and place != "export" else named
                    yield from changes(earlier[key], later[key], inside)

        theirs = {path.name: path for path in old.exports}
        pairs = [(theirs[path.name], path) for path in self.exports if path.name in theirs]
        found = set(changes(_inputs(old._export)["model"], _inputs(self._export)["model"], "model"))
        for first, second in ([lineage.trace(path, self.store) for path in pair] for pair in pairs):
            found.update(changes(first, second, "export"))
        return sorted(found)

    def cached_model(self, threads: int) -> CachedModel:
        from trainmake.compute.hardware import CPU

        graph = self.graph(self.exports[0])
        spec = ModelSpec.of(graph, self.name)
        inputs = {key: self._result(node) for key, node in _inputs(self._export).items()}
        recipe = spec.with_inputs(Worker.of(graph.plan, threads, publishes=False), inputs, CPU)

        def on_rows(ids: Collection[object]) -> "Recipe":
            return type(recipe)(dataclasses.replace(recipe.context, judged_ids=set(ids)))

        return CachedModel(on_rows, recipe.finished_network())
