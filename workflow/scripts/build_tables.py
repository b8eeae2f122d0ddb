"""Gather the planned shards into the Parquet tables."""

from leakgauge.store.jobs import current_job
from leakgauge.store.shards import writing
from leakgauge.tables.building import TableBuilder

with current_job() as job, writing(job.output) as archive:
    TableBuilder(job).write(archive)
