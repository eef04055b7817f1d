TEACHER = "results/teachers/{model}/{split}/meta.json"
TEACHER_SHARD = "results/teachers/{model}/{split}/shards/{shard}.json"
TENSOR = "results/teachers/{model}/{split}/outputs.pt.meta.json"


rule teacher_shard:
    """Run a model on one share of a split."""
    input:
        plan.inputs(TEACHER_SHARD),
    output:
        TEACHER_SHARD,
    log:
        "results/logs/teachers/{model}/{split}-{shard}.log",
    wildcard_constraints:
        model=plan.teachers(),
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(TEACHER_SHARD),
        runtime=240,
        gpu=plan.gpus(TEACHER_SHARD),
    params:
        settings=plan.settings(TEACHER_SHARD),
        command=plan.command,
    shell:
        JOB


rule teacher:
    """Run a model on whatever no shard has, and join the rows."""
    input:
        plan.inputs(TEACHER),
    output:
        multiext("results/teachers/{model}/{split}/", "meta.json", "outputs.npy", "rows.jsonl"),
    log:
        "results/logs/teachers/{model}/{split}.log",
    wildcard_constraints:
        model=plan.teachers(),
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(TEACHER),
        runtime=240,
        gpu=plan.gpus(TEACHER),
    params:
        settings=plan.settings(TEACHER),
        command=plan.command,
    shell:
        JOB


rule teacher_tensor:
    """Save the outputs as one tensor, for scripts that use torch.load."""
    input:
        plan.inputs(TENSOR),
    output:
        TENSOR,
        "results/teachers/{model}/{split}/outputs.pt",
    log:
        "results/logs/teachers/{model}/{split}-tensor.log",
    wildcard_constraints:
        model=plan.teachers(),
    conda:
        plan.environment
    threads: 1
    resources:
        mem_mb=plan.mem_mb(TENSOR),
        runtime=30,
    params:
        settings=plan.settings(TENSOR),
        command=plan.command,
    shell:
        JOB


rule teacher_outputs:
    """Every teacher's outputs. It has no wildcards, so that `--until` can name it."""
    input:
        plan.teacher_outputs(),
    output:
        "results/teachers/DONE",
    log:
        "results/logs/teacher_outputs.log",
    localrule: True
    conda:
        plan.environment
    threads: 1
    resources:
        mem_mb=100,
        runtime=1,
    shell:
        "echo {input:q} >{output:q} 2>{log:q}"
