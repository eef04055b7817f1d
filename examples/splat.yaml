# The splat decoder at full size, for a folder of about 200,000 photos.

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
    pca_margin: 0.5   # a long run can afford better reconstructions than PCA's
    chunk_steps: 3000
    export: [onnx, encoder.onnx, sampler.onnx]
