# Export a network that was trained elsewhere. Nothing is trained here.
# `python examples/import/elsewhere.py` stands in for your own script, and writes trained.pt.

models:
  sine:
    recipe: examples/import/recipe.py:Imported
    weights: trained.pt
    export: [onnx]
