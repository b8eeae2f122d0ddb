"""Write the verdict and the self-contained report."""

from leakgauge.report import render
from leakgauge.store.jobs import current_job
from leakgauge.store.parquet import Results
from leakgauge.store.shards import load_files, save_files
from leakgauge.verdict import judge

with current_job() as job:
    results = Results.load(job.paths("tables")[0])
    verdict = judge(results)
    page = render(job.settings["name"], results, verdict, load_files(job.paths("plots")[0]))
    files = {"report.html": page, "verdict.json": verdict.model_dump_json(indent=2) + "\n"}
    save_files(job.output, {name: text.encode() for name, text in files.items()})
