# Your own recipe on NumPy arrays: a classifier of signals. With `path: null` they are drawn.
# For your own, set `path: data` and `arrays: {x: X.npy, y: y.npy}`.

datasets:
  signals: {kind: arrays, path: null, test_fraction: 0.1}

models:
  shapes:
    recipe: examples/arrays/recipe.py:Shapes
    data: signals
    recipe_args: {classes: 3}
    steps: 400
    lr: 1e-2
