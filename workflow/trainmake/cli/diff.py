"""`trainmake diff`: what changed between two tags, or a tag and now, and which is better."""

import dataclasses
from argparse import Namespace
from typing import Any

from trainmake import console
from trainmake.cli.options import graph_of
from trainmake.cli.reply import CONDITION_MET, Reply
from trainmake.cli.tables import print_records, print_table
from trainmake.errors import UserError, examples
from trainmake.evaluation.comparing import compare
from trainmake.overview.release import Release
from trainmake.stages.model import verdict
from trainmake.tasks import pairing
from trainmake.tasks.pairing import Change

_SHOWN = 5
"""How many classes and photos are printed for each direction. `--json` has them all."""


def run(arguments: Namespace) -> Reply:
    graph, models = graph_of(arguments), dict[str, dict[str, Any]]()
    before, after = (Release.all_in(title, graph) for title in (arguments.old, arguments.new))
    for name in {**before, **after}:
        if name in before and name in after:
            models[name] = _show_model(before[name], after[name], arguments.threads)
        else:
            title = arguments.old if name in before else arguments.new
            print(f"{name}: only in {title}\n")
            models[name] = {"verdict": None, "only_in": title}
    facts = {"old": arguments.old, "new": arguments.new, "models": models}
    if not arguments.fail_if_worse:
        return Reply(facts)
    if any(each["verdict"] == "worse" for each in models.values()):
        return Reply(facts, CONDITION_MET)
    # A check that could not be made must not pass.
    unknown = [name for name in before if "not_scored" in models[name] or name not in after]
    if unknown:
        console.error(
            f"--fail-if-worse: {examples(unknown)} could not be compared, and may be worse."
        )
    return Reply(facts, int(bool(unknown)))


def _show_model(old: Release, new: Release, threads: int) -> dict[str, Any]:
    settings, data = new.changes_since(old), new.data_since(old)
    unchanged = not settings and not data and new.has_weights_of(old)
    facts = {"verdict": None, "unchanged": unchanged, "settings": settings, "data": data or None}
    if unchanged:
        print(f"{new.name}: unchanged\n")
        return facts | {"verdict": pairing.overall([])}
    print(f"{new.name}, from {old.title} to {new.title}")
    print(console.printable(f"settings: {', '.join(settings) or 'the same'}"))
    print(console.printable(f"data: {data or 'the same'}"))
    for release in (old, new):
        caution = release.learnt.caution()
        if caution:
            console.warn(f"{release.name} in {release.title}: {caution}")
        for line in verdict.distances(release.model.summary):
            print(f"{release.title}, on its own val split: {line}")
    try:
        comparison = compare(old, new, threads)
    except UserError as fault:
        print(console.printable(f"They could not be scored: {fault}"), end="\n\n")
        return facts | {"not_scored": str(fault)}
    print(f"{comparison.heading}:")
    print_records(comparison.rows)
    for file, change in comparison.changes.items():
        _print_change(file, change)
    return facts | {
        "verdict": pairing.overall(list(comparison.changes.values())),
        "items": comparison.count,
        "files": {
            file: {"verdict": change.verdict, **dataclasses.asdict(change)}
            for file, change in comparison.changes.items()
        },
    }


def _print_change(file: str, change: Change) -> None:
    low, high = change.interval
    print(
        f"{file}: {change.verdict}. Its {console.figure_name(change.metric)} went from {change.old:.4g} to "
        f"{change.new:.4g}, and the 95% interval of that change is {low:+.3g} to {high:+.3g}."
    )
    for direction, ids in (("worse", change.worsened), ("better", change.improved)):
        if ids:
            print(
                console.printable(
                    f"Photos that got {direction} ({len(ids)}): {examples(ids, _SHOWN)}"
                )
            )
    print()
    moved = [each for each in change.classes if each["change"]]
    shown = moved[:_SHOWN] + moved[_SHOWN:][-_SHOWN:]
    print_table(
        [f"{len(shown)} of the {len(moved)} that changed", "old", "new", "change"],
        [[e["class"], f"{e['old']:.3g}", f"{e['new']:.3g}", f"{e['change']:+.3g}"] for e in shown],
    )
