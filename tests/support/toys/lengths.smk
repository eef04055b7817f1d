from trainmake.stages.lengths import Lengths
from trainmake.stages.samples import Samples


use rule index as lengths with:
    input:
        planner.inputs(Lengths, reads=Samples),
    output:
        planner.outputs(Lengths, "lengths.npy"),
    log:
        "results/logs/lengths/{dataset}-{p}.log",
    wildcard_constraints:
        **planner.constraints(Lengths),
    resources:
        **planner.resources(Lengths),
