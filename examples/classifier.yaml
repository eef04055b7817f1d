# A classifier of under 5 MB from photos in class folders (photos/cat/..., photos/dog/...).
# `trainmake use DIR` points it at yours.

datasets:
  photos: {kind: images, path: data/photos}

features:
  photo_features: {data: photos, backbone: facebook/dinov2-small, resolution: 112, batch: 16}

models:
  # A quick baseline. It also lists the photos whose labels look wrong, in suspects.csv.
  probe: {recipe: probe, features: photo_features, export: []}
  classifier:
    recipe: classifier
    data: photos
    network: timm/efficientnet_lite0.ra_in1k
    image_size: 176
    steps: 1050
    val_steps: 350
    chunk_steps: 525
    export: {formats: [onnx, int8.onnx], input: photo, max_size_mb: 5}

# If most of your photos have no label, this model can teach a second one, which then learns from
# those too. Give that one `teacher: classifier`, and add:
# teachers:
#   classifier: {views: 4}
