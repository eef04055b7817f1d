"""From a config to its stages, and from a stage to the job that builds it."""
