"""Benchmarks: each job beside a plain implementation of the usual method, in one run."""
