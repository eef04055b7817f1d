"""One subpackage for each task: what a model predicts, and how its predictions are scored and shown."""
