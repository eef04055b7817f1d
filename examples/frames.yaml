# The frame generator at full size: 3,200 frames of 832x384. To train longer, append a phase.

datasets:
  screens: {kind: frames, path: data/screens}

models:
  frame_generator:
    recipe: frames
    data: screens
    width: 32
    blocks: 3
    chunk_steps: 1200
    phases:
      - {downscale: 2, steps: 6000, batch: 6, lr: 2.5e-4, lr_end: 1.2e-4, warmup: 0}
      - {downscale: 1, steps: 900, batch: 2, lr: 8e-5, lr_end: 2.5e-5, warmup: 0}
