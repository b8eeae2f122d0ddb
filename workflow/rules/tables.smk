rule build_tables:
    """Gather the planned shards into Parquet tables."""
    input:
        launch.inputs("tables", ancient),
    output:
        launch.shard("tables"),
    log:
        launch.log("tables"),
    threads: launch.threads("tables")
    resources:
        mem_mb=launch.memory("tables"),
        runtime=launch.runtime("tables"),
    params:
        label=launch.label("tables"),
    message:
        "Tables: {params.label}"
    shell:
        launch.command("tables")


rule publish_results:
    """Give the results readable names. Only the stamp is declared, so a failure deletes nothing."""
    input:
        launch.inputs("published", ancient),
    output:
        launch.stamp(),
    log:
        launch.log("published"),
    localrule: True
    params:
        label=launch.label("published"),
    message:
        "Publishing: {params.label}"
    shell:
        launch.command("published")
