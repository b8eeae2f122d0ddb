"""Draw each experiment's plots from the tables."""

import matplotlib

from leakgauge.pipeline.jobs.cache import save_files
from leakgauge.pipeline.jobs.orders import current_job
from leakgauge.pipeline.jobs.results import Results
from leakgauge.reports.plots import plot_files

matplotlib.use("agg")
with current_job() as job:
    results = Results.load(job.paths("tables")[0])
    save_files(job.output, plot_files(results, job.settings["plots"]))
