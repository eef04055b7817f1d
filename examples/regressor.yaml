# A model of under 5 MB that gives a number for each photo, such as an age, a count or a grade.
# `trainmake use DIR` points it at your photos, with a labels.csv that names each and its number.

datasets:
  photos:
    kind: images
    path: data/photos
    manifest: labels.csv
    columns: {value: 2}     # the numbers' column, by its name or from 1; or a list, as in [width, height]
    val_fraction: 0.1
    test_fraction: 0.1

models:
  regressor:
    recipe: regressor
    data: photos
    network: timm/resnet18.a1_in1k
    stages: 3               # 2.8 M of its 11.2 M parameters
    image_size: 160
    steps: 800
    batch: 16
    lr: 1e-3                # for a ResNet; leave these three out for another network
    head_lr_scale: 2
    frozen_norm: false
    export: {formats: [onnx, int8.onnx], input: photo, max_size_mb: 5}
