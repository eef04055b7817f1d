CHUNK = "results/models/{model}/chunks/{step}.json"
MODEL = "results/models/{model}/meta.json"


rule train:
    """Train until a step. The checkpoints are in the store; the output is a receipt."""
    input:
        plan.inputs(CHUNK),
    output:
        CHUNK,
    log:
        "results/logs/train/{model}/{step}.log",
    wildcard_constraints:
        step=r"[1-9]\d*",
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(CHUNK),
        runtime=240,
        gpu=plan.gpus(CHUNK),
    params:
        settings=plan.settings(CHUNK),
        command=plan.command,
    shell:
        JOB


for rule_name, models, published in plan.model_groups():

    rule:
        """Choose, fit or read the weights, judge them, and write DONE."""
        name:
            rule_name
        input:
            plan.inputs(MODEL),
        output:
            multiext("results/models/{model}/", *published),
        log:
            "results/logs/models/{model}.log",
        wildcard_constraints:
            model=models,
        conda:
            plan.environment
        threads: plan.threads
        resources:
            local_jobs=plan.turn,
            mem_mb=plan.mem_mb(MODEL),
            runtime=120,
            gpu=plan.gpus(MODEL),
        params:
            settings=plan.settings(MODEL),
            command=plan.command,
        shell:
            JOB
