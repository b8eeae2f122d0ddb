rule sample_datasets:
    """Draw a block of replicates, or read a real table."""
    input:
        launch.inputs("datasets", ancient),
    output:
        launch.shard("datasets"),
    log:
        launch.log("datasets"),
    threads: launch.threads("datasets")
    resources:
        mem_mb=launch.memory("datasets"),
        runtime=launch.runtime("datasets"),
    params:
        label=launch.label("datasets"),
    message:
        "Dataset: {params.label}"
    shell:
        launch.command("datasets")
