"""Benchmarks: each times a job against a plain implementation of the usual method, in one run."""
