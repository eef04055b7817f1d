import os
import time

import torch


class Patches(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Conv2d(3, 12, 8, 8)

    def forward_features(self, images):
        time.sleep(float(os.environ.get("BATCH_SECONDS", 0)))
        return {"x_norm_patchtokens": self.embed(images).flatten(2).transpose(1, 2)}


def make():
    return Patches()
