from trainmake.stages.lengths import Lengths, LengthsArray
from trainmake.stages.samples import Samples


use rule index as lengths with:
    input:
        planner.inputs(Lengths, reads=Samples),
    output:
        planner.outputs(Lengths),
    log:
        "results/logs/lengths/{dataset}-{p}.log",
    wildcard_constraints:
        **planner.constraints(Lengths),
    resources:
        **planner.resources(Lengths),


use rule index as lengths_array with:
    input:
        planner.inputs(LengthsArray, reads=Lengths),
    output:
        planner.outputs(LengthsArray),
    log:
        "results/logs/lengths/{dataset}-{p}-{array}.log",
    wildcard_constraints:
        **planner.constraints(LengthsArray),
    resources:
        **planner.resources(LengthsArray),
