rule assess_releases:
    """Find a sweep's noise scales, and the bounds and the utility at each."""
    input:
        launch.inputs("assessments", ancient),
    output:
        launch.shard("assessments"),
    log:
        launch.log("assessments"),
    threads: launch.threads("assessments")
    resources:
        mem_mb=launch.memory("assessments"),
        runtime=launch.runtime("assessments"),
    params:
        label=launch.label("assessments"),
    message:
        "Bounds: {params.label}"
    shell:
        launch.command("assessments")


rule run_trials:
    """Release with noise, attack and score."""
    input:
        launch.inputs("trials", ancient),
    output:
        launch.shard("trials"),
    log:
        launch.log("trials"),
    threads: launch.threads("trials")
    resources:
        mem_mb=launch.memory("trials"),
        runtime=launch.runtime("trials"),
    params:
        label=launch.label("trials"),
    message:
        "Trials: {params.label}"
    shell:
        launch.command("trials")
