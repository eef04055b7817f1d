"""The one row cache. Images, samples, pooled features and teacher outputs are all built on it."""
