"""The adapter between the pipeline and Snakemake. Only `internals` touches Snakemake's objects."""
