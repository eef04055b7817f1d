"""One subpackage a task: the question that a model answers, and how its answers are judged and shown."""
