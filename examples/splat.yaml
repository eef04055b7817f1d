# The splat decoder at full size, for a folder of about 200,000 photos.
edition: 2

datasets:
  photos: {kind: images, path: data/photos, val_fraction: 0.01}

models:
  splat_decoder:
    recipe: splat
    data: photos
    image_size: 96
    packets: 256
    steps: 30_000
    batch: 96
    chunk_steps: 3000
    export: [onnx, encoder.onnx]
