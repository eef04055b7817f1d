# A classifier of under 5 MB from photos in class folders (photos/cat/..., photos/dog/...).
# `trainmake use DIR` points it at yours. In nested folders, the innermost is the class.

datasets:
  photos: {kind: images, path: data/photos, val_fraction: 0.1, label_folder: last}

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
    # Tight crops suit photos that their class fills. Where a small part decides, such as a
    # defect, remove these four lines.
    min_crop: 0.12
    max_crop: 0.7
    rotation: 10
    train_scale: 0.8
    export: {formats: [onnx, int8.onnx], input: photo, max_size_mb: 5}

# If most of your photos have no label, this model can teach a second one, which then learns from
# those too. Give that one `teacher: classifier`, and add:
# teachers:
#   classifier: {views: 4}
