"""trainmake leans on parts of Snakemake that are not public. This names any that has moved."""

import re
from pathlib import Path

import pytest

from support.work import ROOT
from trainmake.snakemake import internals

NEEDED = [
    "is_main_process",
    "remote_exec",
    "local_exec",
    "dryrun",
    "execute",
    "_onstart",
    "_onsuccess",
    "_onerror",
    "execution_settings.no_hooks",
    "storage_settings.shared_fs_usage",
    "executor_settings",
    "rules",
    "touch",
    "executor_plugin",
    "output_settings.printshellcmds",
    "dag.needrun_jobs",
    "storage_settings.default_storage_provider",
    "modifier.is_main_snakefile",
    "execution_settings.keep_going",
    "deployment_settings.deployment_method",
    "resource_settings.cores",
    "resource_settings.nodes",
    "configfiles",
    "config_settings.configfiles",
    "config_settings.config_args",
    "global_resources",
    "register_resource",
    "dag.forcefiles.add",
    "dag.finished_jobs",
    "scheduler._handle_error",
    "scheduler._lock",
]
SNAKEFILE = """
import logging, operator

def lacks(owner, name):
    try:
        operator.attrgetter(name)(owner)
    except AttributeError:
        print("gone:", name)

rule one:
    output: "one"
    shell: "touch one"

onstart:
    for name in {needed}:
        lacks(workflow, name)
    for name in ("restart_times", "attempt", "is_group", "is_norun", "output", "rule.expand_resources"):
        lacks(next(iter(workflow.dag.jobs)), name)
    lacks(logging.getLogger("snakemake.logging").handlers[0], "setStream")
    print("typed:", *workflow.config_settings.config_args)
"""


@pytest.mark.slow
def test_snakemake_still_has_the_private_parts_that_are_used(work):
    Path("Snakefile").write_text(SNAKEFILE.replace("{needed}", repr([*NEEDED, "never_was"])))
    output = work.snakemake("--config", "key={a: 'b'}")
    gone = re.findall(r"^gone: (.*)", output, re.M)
    assert gone == ["never_was"], f"Snakemake has moved {gone}: mend {internals.__file__}"
    assert "typed: key={a: 'b'}" in output


def test_only_one_module_touches_snakemakes_objects_and_all_that_it_touches_is_listed():
    sources = [*ROOT.glob("workflow/**/*.py"), *ROOT.glob("workflow/**/*.smk")]
    touching = {
        path.name: set(found)
        for path in sources
        if (found := re.findall(r"workflow\.(\w+)", path.read_text()))
    }
    assert touching == {"internals.py": {name.partition(".")[0] for name in NEEDED}}
