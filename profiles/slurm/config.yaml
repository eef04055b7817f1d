# snakemake --profile profiles/slurm
# Set `device: cuda` in config.yaml to have the jobs that use a GPU ask for one.
executor: slurm
jobs: 20
latency-wait: 60
# Jobs that saved before their time limit use these. A failure that would repeat uses none.
retries: 1000
# Without accounting, the plugin's default (sacct) misses failed jobs.
slurm-status-command: squeue
# A preempted job has saved, and is submitted again like one that met its time limit.
slurm-no-requeue: true
slurm-init-seconds-before-status-checks: 10

default-resources:
  # A job saves and leaves on this signal, two minutes before its time limit.
  slurm_extra: "'--signal=USR1@120'"
  # slurm_account: my_account
  # slurm_partition: cpu

# Each rule declares its own threads, mem_mb, runtime (minutes) and gpu. To override them:
# set-threads:
#   images: 16
# set-resources:
#   train: {runtime: 60, mem_mb: 32000, slurm_partition: gpu}
