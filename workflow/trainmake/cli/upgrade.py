"""`trainmake upgrade`."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact.store import Results
from trainmake.errors import UserError
from trainmake.stages.cache import CacheStage
from trainmake.upgrade.folder import Upgrade


def run(arguments: Namespace) -> int:
    upgrade = Upgrade(arguments.configfile, arguments.threads)
    _print_plan(upgrade)
    if not upgrade.changed_files and not upgrade.has_work:
        print("There is nothing to upgrade.")
    elif not arguments.yes:
        print("Nothing was changed. `trainmake upgrade --yes` does all this.")
    else:
        _apply(upgrade)
    for name, problem in upgrade.plan.undecided.items():
        console.error(f"{name} cannot be upgraded yet: {problem} Mend that, and upgrade again.")
    return int(bool(upgrade.plan.undecided))


def _print_plan(upgrade: Upgrade) -> None:
    sections = {
        str(file.path): [f"{each}." for each in file.changes] for file in upgrade.changed_files
    }
    sections |= {f"models.{name}": lines for name, lines in upgrade.plan.outcomes.items()}
    caches = [stage for stage in upgrade.plan.carries if isinstance(stage, CacheStage)]
    if caches:
        size = console.size(upgrade.plan.cache_bytes)
        sections["caches"] = [
            f"The rows of {len(caches)} caches are copied. That takes {size} more of disk until `trainmake gc --yes`."
        ]
    for title, lines in sections.items():
        print(
            *map(console.printable, [f"{title}:", *(f"  {line}" for line in lines)]), "", sep="\n"
        )


def _apply(upgrade: Upgrade) -> None:
    store = Results().store
    with store.claim() as alone:
        if not alone or store.has_working_job():
            raise UserError(
                "a run or one of its jobs is working in this store, so nothing was changed. Try again when it has ended."
            )
        for file in upgrade.changed_files:
            print(
                console.printable(f"{file.path} is rewritten. {file.save()} has its earlier text.")
            )
        if upgrade.has_work:
            upgrade.carry_results()
    print("Upgraded. `snakemake` continues from here.")
