# Which of COCO's 80 categories are in a photo: a probe on all 123,287 images, and its student.
# The features want a GPU.

datasets:
  objects: {kind: coco, path: data/coco, train: train2017, val: val2017}

features:
  pooled: {data: objects, backbone: facebook/dinov2-base, resolution: 768, batch: 8, shards: 8}

models:
  presence: {recipe: probe, features: pooled}
  presence_student:
    recipe: distill
    teacher: presence
    image_size: 128
    width: 48
    steps: 60_000
    batch: 128
    val_steps: 2000
    chunk_steps: 5000

teachers:
  presence: {batch: 1024}
