"""As sitecustomize.py, this hides Snakemake and ExecuTorch, and can spoil oneDNN's convolution."""

import os
import sys

sys.modules["snakemake"] = sys.modules["executorch"] = None

if os.environ.get("WRONG_KERNEL"):
    import torch

    def convolution(values, weight, bias, padding, stride, dilation, groups):
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None):
            return 1.05 * torch.conv2d(values, weight, bias, stride, padding, dilation, groups)

    library = torch.library.Library("aten", "IMPL")
    library.impl("mkldnn_convolution", convolution, "CPU")
