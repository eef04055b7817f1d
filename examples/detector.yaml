# A detector of under 5 MB from photos with boxes, in COCO, VOC, YOLO or another common form.
# `trainmake use DIR` points it at yours, and sets the kind.

datasets:
  photos: {kind: voc, path: null}

models:
  detector:
    recipe: detector
    data: photos
    network: timm/efficientnet_lite0.ra_in1k
    steps: 1500
    export: {formats: [onnx, int8.onnx], input: photo, max_size_mb: 5}
