"""The process that a job runs in: its device, precision, threads and signals."""
