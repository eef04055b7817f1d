"""A model: its phases of training, the chunks that advance them, and the finished result."""
