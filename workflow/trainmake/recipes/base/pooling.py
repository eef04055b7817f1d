"""From a map to one number for the photo."""

from torch import Tensor


def top_mean(values: Tensor, count: int) -> Tensor:
    """Return (B,) means of the highest `count` of (B,N) values."""
    # Unless the indices are used, LiteRT's converter writes a sort, which its runtime lacks.
    return values.gather(1, values.topk(count).indices).mean(1)
