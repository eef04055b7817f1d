# A network and a recipe from your own files, on demo data.

datasets:
  photos: {kind: images, path: null, demo_items: 90}
  screens: {kind: frames, path: null, demo_items: 40}

models:
  painter:
    recipe: frames
    data: screens
    network: examples/custom/network.py:painter
    network_args: {states: 4, width: 16}
    steps: 100
    lr: 1e-2
  denoiser:
    recipe: examples/custom/recipe.py:Denoiser
    data: photos
    image_size: 32
    recipe_args: {noise: 0.1}
    steps: 400
    lr: 1e-2
