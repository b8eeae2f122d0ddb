"""Gather the planned shards into the Parquet tables."""

from leakgauge.pipeline.jobs.cache import writing
from leakgauge.pipeline.jobs.orders import current_job
from leakgauge.pipeline.tables.building import TableBuilder

with current_job() as job, writing(job.output) as archive:
    TableBuilder(job).write(archive)
