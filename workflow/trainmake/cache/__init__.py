"""The row cache, on which images, samples, pooled features and teacher outputs are all built."""
