"""Draw each experiment's plots from the tables."""

from leakgauge.plots import plot_files
from leakgauge.store.jobs import current_job
from leakgauge.store.parquet import Results
from leakgauge.store.shards import save_files

with current_job() as job:
    results = Results.load(job.paths("tables")[0])
    save_files(job.output, plot_files(results, job.settings["plots"]))
