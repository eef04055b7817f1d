# A model of under 5 MB that gives a number for each photo, such as an age, a count or a grade.
# `trainmake use DIR` points it at your photos, with a table that names each and its number.
# If the table has several columns of numbers, name yours, as in `columns: {value: [width, height]}`.

datasets:
  photos: {kind: images, path: data/photos}

models:
  regressor:
    recipe: regressor
    data: photos
    network: timm/efficientnet_lite0.ra_in1k
    image_size: 224
    steps: 600
    batch: 16
    export: {formats: [onnx, int8.onnx], input: photo, max_size_mb: 5}
