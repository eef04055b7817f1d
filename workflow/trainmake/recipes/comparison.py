"""A teacher as a student knows it: by its stored outputs and its recorded cost."""

from typing import Any

from trainmake.recipes.base import Context


def side_by_side(
    context: Context, summary: dict[str, Any], parameters: int, teacher_score: float
) -> dict[str, Any]:
    key = summary["metric"]
    return {
        "comparison": [
            {
                "name": "student",
                key: summary[key],
                "parameters": parameters,
                "latency_ms": summary["latency_ms"],
            },
            {
                "name": "teacher",
                key: teacher_score,
                **context.inputs["teacher_val"].meta.summary["teacher"],
            },
            {**summary["baseline"], "parameters": 0, "latency_ms": None},
        ]
    }
