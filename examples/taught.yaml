# A detector of under 5 MB from photos or a video with no labels. A published detector finds the
# boxes once, and the small one learns from them. `trainmake use DIR` points it at yours.

datasets:
  photos: {kind: images, path: data/photos}

models:
  teacher:
    recipe: detector
    data: photos
    weights: facebook/detr-resnet-50   # a 167 MB download, which knows COCO's 80 classes
    classes: [person]
  detector:
    recipe: detector
    data: photos
    teacher: teacher
    export: {formats: [onnx, int8.onnx], input: photo, max_size_mb: 5}
