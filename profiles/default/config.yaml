# A shard's name says all that it depends on, so Snakemake's own records are not needed.
rerun-triggers: mtime
# Every write is atomic, and leakgauge holds a lock that dies with its process.
ignore-incomplete: true
nolock: true
scheduler: greedy
quiet: [reason, host]
