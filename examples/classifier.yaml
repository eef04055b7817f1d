# A tiny classifier from photos in class folders (photos/cat/..., photos/dog/...).
# Photos that lie loose beside the class folders are unlabelled, and teach through the teacher.
edition: 2

datasets:
  photos: {kind: images, path: data/photos, val_fraction: 0.1}

features:
  photo_features: {data: photos, backbone: facebook/dinov2-small, resolution: 112, batch: 16}

models:
  teacher: {recipe: probe, features: photo_features}
  classifier:
    recipe: distill
    teacher: teacher
    image_size: 64
    steps: 2000
    batch: 32
    export: [onnx, pte, int8.pte]

teachers:
  teacher: {}
