# A segmenter of under 5 MB from photos with mask files, or with outlines from a labelling tool.
# `trainmake use DIR` points it at yours, and sets the kind.

datasets:
  photos: {kind: labelme, path: null}

models:
  segmenter:
    recipe: segmenter
    data: photos
    network: timm/efficientnet_lite0.ra_in1k
    export: {formats: [onnx, int8.onnx], input: photo, max_size_mb: 5}
