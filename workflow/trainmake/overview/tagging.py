"""Making a tag from the exports in results/: what each came from, and what is mixed or missing."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import yaml

from trainmake.artifact import tags
from trainmake.artifact.meta import Meta
from trainmake.errors import UserError, examples
from trainmake.overview.release import present_exports
from trainmake.pipeline import lineage
from trainmake.pipeline.graph import State
from trainmake.pipeline.learning import Learning, learnt_beside
from trainmake.pipeline.restoring import restore_lineage
from trainmake.pipeline.worker import Worker
from trainmake.stages.export import Export, tagged_config


def make(tag: tags.Tag, state: State, worker: Worker) -> tags.Record:
    stages = present_exports(state)
    if not stages:
        raise UserError("there is no export to tag. Run snakemake first.")
    exports, records = {}, dict[str, Meta]()
    for stage in stages:
        restore_lineage(stage, state, worker)
        root, *ancestors = lineage.trace(stage.path, state.store).walk()
        assert root.meta is not None
        exports[stage] = root.meta
        records |= _stored(stage, ancestors, state)
    configs, names = _configs(stages, state)
    record = tags.Record(
        made=datetime.now(UTC).isoformat(timespec="seconds"),
        exports=[stage.target for stage in stages],
        files={},
        lineage=records,
        configs=names,
        notes=list(_notes(exports, names, state)),
    )
    texts = {name: yaml.safe_dump(each, sort_keys=False).encode() for name, each in configs.items()}
    for stage, meta in exports.items():
        learnt = Learning(state.store).of_exported(meta).to_json()
        texts[learnt_beside(stage.path).name] = json.dumps(learnt).encode()
    tag.make(record, {stage.path: meta for stage, meta in exports.items()}, texts)
    return record


def _stored(export: Export, ancestors: Sequence[lineage.Node], state: State) -> dict[str, Meta]:
    """Return the ancestors' records. Raise if the store lacks one, other than a run."""
    records = {}
    for node in ancestors:
        if node.meta and state.store.entry(node.fingerprint).meta():
            records[node.fingerprint] = node.meta
        elif not node.is_run:
            raise UserError(
                f"{export.path} comes from {node.label}, which is gone or damaged. Run `snakemake {export.path}` first."
            )
    return records


def _configs(
    stages: Sequence[Export], state: State
) -> tuple[dict[str, Any], dict[str, str | None]]:
    """Return the tag's configs by file name, and the name of the one that made each export."""
    present = tagged_config(state.graph.config)
    made_by = {
        stage.target: present if state.current(stage) else stage.config_that_made_it(state.store)
        for stage in stages
    }
    configs = {tags.CONFIG: next(filter(None, made_by.values()), present)}
    names: dict[str, str | None] = {}
    for export, config in made_by.items():
        same = (name for name, each in configs.items() if each == config)
        names[export] = next(same, f"{export}.{tags.CONFIG}") if config else None
        name = names[export]
        configs |= {name: config} if name else {}
    return configs, names


def _notes(
    exports: Mapping[Export, Meta], configs: Mapping[str, str | None], state: State
) -> Iterator[str]:
    weights: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for stage, meta in exports.items():
        weights[stage.spec.name][str(meta.inputs["model"].files)].append(stage.target)
        if not state.current(stage):
            config = configs[stage.target]
            made_by = (
                f"{config} in the tag made it" if config else "only its meta.json says what made it"
            )
            yield f"{stage.target} was stale, and {made_by}"
    for model, groups in weights.items():
        if len(groups) > 1:
            first, *others = groups.values()
            older = examples(name for names in others for name in names)
            yield f"it mixes two versions of {model}: {older} has other weights than {examples(first)}"
    missing = [stage.target for stage in Export.listed(state.graph) if stage not in exports]
    if missing:
        yield f"it lacks {examples(missing, 10)}, which the config lists and which was not built"
