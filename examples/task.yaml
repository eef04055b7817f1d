# Your own recipe for a built-in task, on a pretrained network and demo data.

datasets:
  photos: {kind: images, path: null, demo_items: 120}

models:
  focal:
    recipe: examples/task/recipe.py:Focal
    task: classification
    data: photos
    network: timm/resnet18.a1_in1k
    stages: 2
    image_size: 64
    recipe_args: {focus: 2}
    steps: 100
    lr: 1e-3
    export: {formats: [onnx, int8.onnx], input: photo}
