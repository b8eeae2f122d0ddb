"""Draw each experiment's plots from the tables."""

import matplotlib

from leakgauge.pipeline.jobs.jobs import current_job
from leakgauge.pipeline.jobs.parquet import Results
from leakgauge.pipeline.jobs.shards import save_files
from leakgauge.reports.plots import plot_files

matplotlib.use("agg")
with current_job() as job:
    results = Results.load(job.paths("tables")[0])
    save_files(job.output, plot_files(results, job.settings["plots"]))
