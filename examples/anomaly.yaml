# Pass or fail for parts on a line, from photos of good ones alone, in a file of under 5 MB.
# `trainmake use DIR` points it at yours. Any labelled defects and masks only score it.

datasets:
  photos: {kind: images, path: null, demo_photos: parts}

models:
  anomaly:
    recipe: anomaly
    data: photos
    network: timm/mobilenetv3_large_100.ra_in1k
    decide: {false_alarms: 0.05}   # the share of good parts that may be rejected
    export: {formats: [onnx, int8.onnx], input: photo, max_size_mb: 5}
