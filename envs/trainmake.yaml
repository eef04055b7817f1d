# The jobs' environment under `snakemake --sdm conda`. The trainmake package itself comes from the
# installation that runs snakemake. Keep the versions in step with constraints.txt.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - av
      - beautifulsoup4
      - defusedxml
      - executorch==1.5.1
      - fsspec
      - h5py
      - jinja2
      - litert-torch==0.10.0
      - matplotlib
      - numpy
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - opencv-python-headless==5.1.0.95
      - pillow==13.0.0
      - pillow-heif
      - psutil
      - pyarrow
      - pycocotools
      - pydantic==2.11.10
      - pyyaml
      - s3fs
      - safetensors
      - scikit-learn
      - scipy
      - tensorboard
      - tenacity
      - timm==1.0.32
      - torch==2.14.1
      - torchao==0.18.0
      - torchvision==0.29.1
      - tqdm
      - transformers==5.27.1
