from trainmake.stages.array_file import TeacherArray
from trainmake.stages.model.stage import Model
from trainmake.stages.teacher.stage import Teacher, TeacherShard
from trainmake.stages.tensor import Tensor


# Run a model on one shard of a split.
use rule index as teacher_shard with:
    input:
        planner.inputs(TeacherShard, reads=Model),
    output:
        planner.outputs(TeacherShard),
    log:
        "results/logs/teachers/{model}/{split}-{shard}-of-{shards}.log",
    wildcard_constraints:
        **planner.constraints(TeacherShard),
    threads: planner.threads(TeacherShard)
    resources:
        **planner.resources(TeacherShard),


# Run a model on the rows that no shard has computed, and finish the cache.
use rule index as teacher with:
    input:
        planner.inputs(Teacher, reads=Model),
    output:
        planner.outputs(Teacher, "rows.jsonl"),
    log:
        "results/logs/teachers/{model}/{split}.log",
    wildcard_constraints:
        **planner.constraints(Teacher),
    threads: planner.threads(Teacher)
    resources:
        **planner.resources(Teacher),


# Join a cache's packs into one array, for scripts that ask for it.
use rule index as teacher_array with:
    input:
        planner.inputs(TeacherArray, reads=Teacher),
    output:
        planner.outputs(TeacherArray),
    log:
        "results/logs/teachers/{model}/{split}-{array}.log",
    wildcard_constraints:
        **planner.constraints(TeacherArray),
    threads: 1
    resources:
        **planner.resources(TeacherArray),


# Save the outputs as one tensor, for scripts that use torch.load.
use rule index as teacher_tensor with:
    input:
        planner.inputs(Tensor, reads=Teacher),
    output:
        planner.outputs(Tensor),
    log:
        "results/logs/teachers/{model}/{split}-tensor.log",
    wildcard_constraints:
        **planner.constraints(Tensor),
    threads: 1
    resources:
        **planner.resources(Tensor),


rule teacher_outputs:
    """Build every teacher's outputs. This rule has no wildcards, so that `--until` can name it."""
    input:
        planner.listed(TeacherArray),
    output:
        "results/teachers/DONE",
    log:
        "results/logs/teacher_outputs.log",
    localrule: True
    conda:
        planner.environment
    threads: 1
    resources:
        mem_mb=100,
        runtime=1,
    shell:
        "echo {input:q} >{output:q} 2>{log:q}"
