"""A small student that learns from labels and from a teacher's stored outputs."""
