"""Draw each experiment's plots from the tables."""

from leakgauge.pipeline.jobs.jobs import current_job
from leakgauge.pipeline.jobs.parquet import Results
from leakgauge.pipeline.jobs.shards import save_files
from leakgauge.reports.plots import plot_files

with current_job() as job:
    results = Results.load(job.paths("tables")[0])
    save_files(job.output, plot_files(results, job.settings["plots"]))
