from trainmake.stages.export import Export
from trainmake.stages.model.stage import Model


# Export a model, and publish the file only if its runtimes give PyTorch's answer.
use rule index as export with:
    input:
        planner.inputs(Export, reads=Model),
    output:
        planner.outputs(Export),
    log:
        "results/logs/exports/{model}.{format}.log",
    wildcard_constraints:
        **planner.constraints(Export),
    resources:
        **planner.resources(Export),
