"""Gather the planned shards into the Parquet tables."""

from leakgauge.pipeline.jobs.jobs import current_job
from leakgauge.pipeline.jobs.shards import writing
from leakgauge.pipeline.tables.building import TableBuilder

with current_job() as job, writing(job.output) as archive:
    TableBuilder(job).write(archive)
