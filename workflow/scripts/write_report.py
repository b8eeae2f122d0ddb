"""Write the report."""

from leakgauge.store.jobs import current_job
from leakgauge.store.shards import save_files

with current_job() as job:
    save_files(job.output, {})
