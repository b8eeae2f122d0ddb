rule compute_spectra:
    """Measure the norms of a kernel, or the singular values of a release."""
    input:
        datasets=launch.shards("datasets"),
    output:
        "results/.cache/spectra/{job}.zip",
    log:
        "results/.cache/logs/{job}.log",
    conda:
        launch.environment
    threads: launch.threads
    resources:
        mem_mb=launch.memory,
        runtime=launch.minutes,
    params:
        script=launch.script("compute_spectra.py"),
        label=launch.label,
    message:
        "Spectra: {params.label}"
    shell:
        "{params.script:q} {wildcards.job} 2> {log:q}"
