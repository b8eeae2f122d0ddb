rule sample_datasets:
    """Draw a block of replicates, or read a real table."""
    output:
        "results/.cache/datasets/{job}.zip",
    log:
        "results/.cache/logs/{job}.log",
    conda:
        launch.environment
    threads: launch.threads
    resources:
        mem_mb=launch.memory,
        runtime=launch.minutes,
    params:
        script=launch.script("sample_datasets.py"),
        label=launch.label,
    message:
        "Dataset: {params.label}"
    shell:
        "{params.script:q} {wildcards.job} 2> {log:q}"
