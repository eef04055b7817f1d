# This profile wins conflicts with --profile, so it stays small.
cores: all
# Jobs take turns, so the default scheduler's solver would only cost time.
scheduler: greedy
# After kill -9, Snakemake's own lock would stay and its outputs would count as incomplete.
# trainmake holds a lock that the kernel releases.
nolock: true
rerun-incomplete: true
