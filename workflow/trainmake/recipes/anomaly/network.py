"""An anomaly model: a pretrained trunk, and the memory that its patches are held against."""

from torch import Tensor, nn

from trainmake.recipes.anomaly.memory import Memory
from trainmake.recipes.backbones.patches import PatchEmbedding, PatchTrunk


class MemoryHead(nn.Module):
    """From the trunk's maps to `score`, `heatmap` and `decision`. It always computes in float."""

    def __init__(self, embedding: PatchEmbedding, memory: Memory) -> None:
        super().__init__()
        self.embedding, self.memory = embedding, memory

    def forward(self, *maps: Tensor) -> tuple[Tensor, ...]:
        return self.memory(self.embedding(*maps))


class AnomalyNetwork(nn.Module):
    def __init__(self, trunk: PatchTrunk, memory: Memory) -> None:
        super().__init__()
        self.trunk, self.head = trunk, MemoryHead(PatchEmbedding(trunk), memory)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.head(*self.trunk(images))
