# Everything that exists in this work folder. It is sized for a laptop and runs as it is, on drawn
# demo data; examples/ has each job at full size. `trainmake schema --markdown` lists every key.
# A config.local.yaml is merged over this file on every run.

seed: 0
device: auto      # auto, cpu, cuda, cuda:N, mps
precision: auto   # auto, fp32, bf16; auto takes bf16 only where the hardware has it
# remote: s3://bucket/prefix   # or a folder: where `trainmake push` shares finished work

datasets:         # `path: null` draws demo data into results/demo/
  photos:  {kind: images, path: null, val_fraction: 0.1, test_fraction: 0}   # a splat chooses nothing on val
  objects: {kind: coco, path: null, train: train2017, val: val2017}
  wifi:    {kind: dloc, path: null, train: [a.mat, b.mat], val: [c.mat]}
  screens: {kind: frames, path: null}

features:         # one vector an image, computed once; the backbone is an 88 MB download
  pooled: {data: objects, backbone: facebook/dinov2-small, resolution: 224, batch: 8, shards: 1}
  # looks: {data: photos, resolution: 112}   # with `distance_features: looks`, a splat scores its samples

models:           # each becomes results/<name>.onnx; add `export: [onnx, pte, int8.pte]` for more
  splat_decoder:    {recipe: splat, data: photos, image_size: 64, packets: 256, steps: 2200, batch: 64,
                     chunk_steps: 1100, export: [onnx, encoder.onnx, sampler.onnx]}
  presence:         {recipe: probe, features: pooled}
  presence_student: {recipe: distill, teacher: presence, image_size: 64, steps: 500}
  locator:          {recipe: dloc, data: wifi, width: 8, steps: 1000, batch: 16, lr: 3e-3}
  locator_student:  {recipe: distill, teacher: locator, width: 8, steps: 1500, batch: 16, lr: 1e-2}
  frame_generator:
    recipe: frames
    data: screens
    phases:       # the first of several phases trains at half size
      - {steps: 300, lr: 3e-3, lr_end: 1e-3}
      - {steps: 500, lr: 2e-3, lr_end: 1e-4}
  # old_model:      {recipe: splat, weights: runs/model2.pt}
  # given_locator:  {recipe: dloc, data: wifi, weights: weights/}
  # vision_encoder: {recipe: pixtral, weights: lightonai/LightOnOCR-2-1B, height: 1120, width: 1540}

teachers:         # models whose outputs on their own dataset are computed once
  presence: {}
  locator: {batch: 8, dtype: float32, shards: 1}
