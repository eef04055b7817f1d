import torch


class Patches(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Conv2d(3, 12, 8, 8)

    def forward_features(self, images):
        return {"x_norm_patchtokens": self.embed(images).flatten(2).transpose(1, 2)}


def make():
    return Patches()
