# DLoc at full size on the Jacobs Hall data (17,574 training samples of 4x161x361), and a student.

datasets:
  wifi:
    kind: dloc
    path: data/dloc
    train:
      - dataset_jacobs_July28.mat
      - dataset_non_fov_train_jacobs_July28_2.mat
      - dataset_fov_train_jacobs_July28_2.mat
    val:
      - dataset_fov_test_jacobs_July28_2.mat
      - dataset_non_fov_test_jacobs_July28_2.mat

models:
  # With the authors' weights instead: {recipe: dloc, data: wifi, weights: weights/}
  locator:
    recipe: dloc
    data: wifi
    width: 64
    steps: 27_450     # 50 epochs of 549 steps
    batch: 32
    lr: 1e-5
    lr_end: 1e-5
    warmup: 0
    val_steps: 549
    chunk_steps: 2745
  locator_student:
    recipe: distill
    teacher: locator
    width: 16
    steps: 27_450
    batch: 32
    lr: 4e-3
    val_steps: 549
    chunk_steps: 2745

teachers:
  locator: {batch: 8, dtype: float32, shards: 4}
