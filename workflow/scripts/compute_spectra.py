"""Measure a kernel's norms, or a release's singular values, on a block of replicates."""

import os

from leakgauge.methods.kernels import Kernel
from leakgauge.methods.releases import Release
from leakgauge.pipeline.jobs.cache import save_arrays
from leakgauge.pipeline.jobs.inputs import load_replicates
from leakgauge.pipeline.jobs.orders import current_job
from leakgauge.pipeline.trials.spectra import measure_spectra

with current_job() as job:
    subject = (
        Kernel.model_validate(job.settings["kernel"])
        if "kernel" in job.settings
        else Release.model_validate(job.settings["release"])
    )
    # Snakemake sets this to the threads that it granted, which may be fewer than were asked for.
    threads = int(os.environ.get("OMP_NUM_THREADS", "1"))
    spectra = measure_spectra(subject, load_replicates(job), threads)
    job.check_files()
    save_arrays(job.output, spectra)
