from trainmake.stages.index import Index
from trainmake.stages.source import Download, Source


rule index:
    """List a dataset's items. The other rules inherit this rule's environment, threads and command."""
    input:
        planner.inputs(Index),
    output:
        planner.outputs(Index, "items.jsonl"),
    log:
        "results/logs/index/{dataset}.log",
    wildcard_constraints:
        **planner.constraints(Index),
    conda:
        planner.environment
    threads: planner.threads()
    resources:
        **planner.resources(Index),
    params:
        command=planner.command,
    shell:
        JOB


# Hash a user's weights or Python file.
use rule index as source with:
    input:
        planner.inputs(Source),
    output:
        planner.outputs(Source),
    log:
        "results/logs/sources/{source}.log",
    wildcard_constraints:
        **planner.constraints(Source),
    localrule: True
    threads: 1
    resources:
        **planner.resources(Source),


# Fetch a model from Hugging Face. The rule is local, since compute nodes are often offline.
use rule index as download with:
    input:
        planner.inputs(Download),
    output:
        planner.outputs(Download),
    log:
        "results/logs/sources/{source}.log",
    wildcard_constraints:
        **planner.constraints(Download),
    localrule: True
    threads: 1
    resources:
        **planner.resources(Download),
