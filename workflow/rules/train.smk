from trainmake.stages.model.stage import Chunk, Model


# Train up to a given step. Checkpoints go to the store; the output only records the step reached.
use rule index as train with:
    input:
        planner.inputs(Chunk),
    output:
        planner.outputs(Chunk),
    log:
        "results/logs/train/{model}/{step}.log",
    wildcard_constraints:
        **planner.constraints(Chunk),
    threads: planner.threads(Chunk)
    resources:
        **planner.resources(Chunk),


# A rule whose name is computed cannot inherit from another.
for rule_name, models, published in Model.rules(planner.graph):

    rule:
        """Choose, fit or read the weights, evaluate them, and write DONE."""
        name:
            rule_name
        input:
            planner.inputs(Model),
        output:
            planner.outputs(Model, *published),
        log:
            "results/logs/models/{model}.log",
        wildcard_constraints:
            model=models,
        conda:
            planner.environment
        threads: planner.threads(Model)
        resources:
            **planner.resources(Model),
        params:
            command=planner.command,
        shell:
            JOB
