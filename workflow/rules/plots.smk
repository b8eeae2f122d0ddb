rule draw_plots:
    """Draw each experiment's plots from the tables."""
    input:
        tables=launch.shards("tables"),
    output:
        "results/.cache/plots/{job}.zip",
    log:
        "results/.cache/logs/{job}.log",
    conda:
        launch.environment
    threads: launch.threads
    resources:
        mem_mb=launch.memory,
        runtime=launch.minutes,
    params:
        script=launch.script("draw_plots.py"),
        label=launch.label,
    message:
        "Plots: {params.label}"
    shell:
        "{params.script:q} {wildcards.job} 2> {log:q}"


rule write_report:
    """Write the verdict and the self-contained report."""
    input:
        tables=launch.shards("tables"),
        plots=launch.shards("plots"),
    output:
        "results/.cache/reports/{job}.zip",
    log:
        "results/.cache/logs/{job}.log",
    conda:
        launch.environment
    threads: launch.threads
    resources:
        mem_mb=launch.memory,
        runtime=launch.minutes,
    params:
        script=launch.script("write_report.py"),
        label=launch.label,
    message:
        "Report: {params.label}"
    shell:
        "{params.script:q} {wildcards.job} 2> {log:q}"
