"""A model as it was shipped, in a tag or in results/ now: its exports, lineage and data."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from trainmake.artifact import tags
from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Store
from trainmake.config.reading import read_yaml
from trainmake.data.changes import Content, content_of
from trainmake.data.index import Contents
from trainmake.errors import UserError
from trainmake.pipeline import lineage
from trainmake.pipeline.changes import changed_settings
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.export import published_exports
from trainmake.stages.index import contents_of
from trainmake.stages.registry import KINDS
from trainmake.stages.spec import ModelSpec


def _meta(node: lineage.Node) -> Meta:
    if node.meta is None:
        raise UserError(f"the record of {node.label} is gone. Try `trainmake pull`.")
    return node.meta


def _inputs(node: lineage.Node) -> dict[str, lineage.Node]:
    parents = [parent for parent in node.parents if not parent.is_run]
    return dict(zip(_meta(node).inputs, parents, strict=False))


@dataclass
class Release:
    title: str
    name: str
    exports: list[Path]
    store: Store
    graph: Callable[[], Graph]
    """That of the config that it was shipped with."""

    @classmethod
    def all_in(cls, title: str, now: Graph) -> dict[str, "Release"]:
        """The models of a tag, or the present ones, by their names."""
        if title == tags.NOW:
            paths, graph = [stage.path for stage in published_exports(now)], lambda: now
        else:
            tag = tags.Tag(now.results, title)
            paths = [tag.folder / name for name in tag.record().exports]

            def graph() -> Graph:
                return Graph(Plan(validate(read_yaml(tag.folder / tags.CONFIG))), KINDS)

        files = defaultdict(list)
        for path in paths:
            files[path.name.partition(".")[0]].append(path)
        return {name: cls(title, name, files[name], now.results.store, graph) for name in files}

    @functools.cached_property
    def _export(self) -> lineage.Node:
        return lineage.trace(self.exports[0], self.store)

    @property
    def model(self) -> Meta:
        return _meta(_inputs(self._export)["model"])

    def _result(self, node: lineage.Node) -> Result:
        return Result(node.meta_path.parent, _meta(node), self.store)

    @functools.cached_property
    def index(self) -> Result | None:
        """That of its dataset. Its teachers have the same."""
        nodes = (node for node in self._export.walk() if node.meta and node.meta.stage == "index")
        return next(map(self._result, nodes), None)

    @functools.cached_property
    def contents(self) -> Contents:
        return contents_of(self.index) if self.index else Contents([], {})

    def trained_on(self) -> tuple[set[Content], set[str]]:
        """The content and the groups of its training split."""
        items = [item for item in self.contents.items if item["split"] == "train"]
        return set(map(content_of, items)), {item["group"] for item in items if "group" in item}

    def changes_since(self, old: "Release") -> list[str]:
        """In its own settings, in those of whatever it was made from, and in the user's files."""
        seen: set[str] = set()

        def changes(before: lineage.Node, after: lineage.Node, place: str) -> Iterator[str]:
            if before.fingerprint == after.fingerprint or after.fingerprint in seen:
                return
            seen.add(after.fingerprint)
            was, now = _meta(before), _meta(after)
            if now.stage == "source":
                yield f"its {place} ({now.inputs['data'].path}) changed"
                return
            # A stage that runs a model repeats that model's settings.
            then, since = ({**each.settings, "model": None} for each in (was, now))
            yield from changed_settings(then, since, "" if place == "model" else place)
            earlier, later = _inputs(before), _inputs(after)
            for key in earlier.keys() | later.keys():
                named = key.removesuffix("_train").removesuffix("_val").removesuffix("_test")
                if key not in earlier or key not in later:
                    yield f"it {'now has' if key in later else 'no longer has'} `{named}`"
                else:
                    inside = place if key == "model" and place != "export" else named
                    yield from changes(earlier[key], later[key], inside)

        same = next((path for path in old.exports if path.name == self.exports[0].name), None)
        if same is None:
            first, second = (_inputs(each._export)["model"] for each in (old, self))
            return sorted(set(changes(first, second, "model")))
        return sorted(set(changes(lineage.trace(same, self.store), self._export, "export")))

    def validate(self, ids: Collection[object], threads: int) -> dict[str, float]:
        """Its recipe's figures on those rows of its own val split, from its own caches."""
        import torch

        from trainmake.compute.hardware import CPU

        spec = ModelSpec.of(graph := self.graph(), self.name)
        inputs = {key: self._result(node) for key, node in _inputs(self._export).items()}
        recipe = spec.with_inputs(Worker.of(graph.plan, threads, publishes=False), inputs, CPU)
        recipe = type(recipe)(dataclasses.replace(recipe.context, judged_ids=ids))
        if not recipe.judged("val"):
            raise UserError("none of them can be scored")
        with torch.no_grad():
            return recipe.validate(recipe.finished_network(), None)
