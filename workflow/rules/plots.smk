rule draw_plots:
    """Draw each experiment's plots from the tables."""
    input:
        launch.inputs("plots", ancient),
    output:
        launch.shard("plots"),
    log:
        launch.log("plots"),
    threads: launch.threads("plots")
    resources:
        mem_mb=launch.memory("plots"),
        runtime=launch.runtime("plots"),
    params:
        label=launch.label("plots"),
    message:
        "Plots: {params.label}"
    shell:
        launch.command("plots")


rule write_report:
    """Write the verdict and the self-contained report."""
    input:
        launch.inputs("reports", ancient),
    output:
        launch.shard("reports"),
    log:
        launch.log("reports"),
    threads: launch.threads("reports")
    resources:
        mem_mb=launch.memory("reports"),
        runtime=launch.runtime("reports"),
    params:
        label=launch.label("reports"),
    message:
        "Report: {params.label}"
    shell:
        launch.command("reports")
