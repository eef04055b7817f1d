INDEX = "results/index/{dataset}/meta.json"
SOURCE = "results/sources/{source}/meta.json"


rule index:
    """List a dataset's items, each with its content hash and split."""
    input:
        plan.inputs(INDEX),
    output:
        multiext("results/index/{dataset}/", "meta.json", "items.jsonl"),
    log:
        "results/logs/index/{dataset}.log",
    wildcard_constraints:
        dataset=plan.datasets(),
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(INDEX),
        runtime=120,
    params:
        settings=plan.settings(INDEX),
        command=plan.command,
    shell:
        JOB


rule source:
    """Hash a user's weights or Python file."""
    input:
        plan.inputs(SOURCE),
    output:
        SOURCE,
    log:
        "results/logs/sources/{source}.log",
    wildcard_constraints:
        source=plan.sources(hub=False),
    localrule: True
    conda:
        plan.environment
    threads: 1
    resources:
        mem_mb=plan.mem_mb(SOURCE),
        runtime=30,
    params:
        settings=plan.settings(SOURCE),
        command=plan.command,
    shell:
        JOB


rule download:
    """Fetch a model from Hugging Face. It is local, since compute nodes are often offline."""
    input:
        plan.inputs(SOURCE),
    output:
        SOURCE,
    log:
        "results/logs/sources/{source}.log",
    wildcard_constraints:
        source=plan.sources(hub=True),
    localrule: True
    conda:
        plan.environment
    threads: 1
    resources:
        mem_mb=plan.mem_mb(SOURCE),
        runtime=60,
    params:
        settings=plan.settings(SOURCE),
        command=plan.command,
    shell:
        JOB
