rule assess_releases:
    """Find a sweep's noise scales, and the bounds and the utility at each."""
    input:
        datasets=launch.shards("datasets"),
        assessments=launch.shards("assessments"),
    output:
        "results/.cache/assessments/{job}.zip",
    log:
        "results/.cache/logs/{job}.log",
    conda:
        launch.environment
    threads: launch.threads
    resources:
        mem_mb=launch.memory,
        runtime=launch.minutes,
    params:
        script=launch.script("assess_releases.py"),
        label=launch.label,
    message:
        "Bounds: {params.label}"
    shell:
        "{params.script:q} {wildcards.job} 2> {log:q}"


rule run_trials:
    """Release with noise, attack and score."""
    input:
        datasets=launch.shards("datasets"),
        assessments=launch.shards("assessments"),
    output:
        "results/.cache/trials/{job}.zip",
    log:
        "results/.cache/logs/{job}.log",
    conda:
        launch.environment
    threads: launch.threads
    resources:
        mem_mb=launch.memory,
        runtime=launch.minutes,
    params:
        script=launch.script("run_trials.py"),
        label=launch.label,
    message:
        "Trials: {params.label}"
    shell:
        "{params.script:q} {wildcards.job} 2> {log:q}"


rule search_thresholds:
    """Find one attack's thresholds, adding draws until they are precise enough."""
    input:
        datasets=launch.shards("datasets"),
    output:
        "results/.cache/searches/{job}.zip",
    log:
        "results/.cache/logs/{job}.log",
    conda:
        launch.environment
    threads: launch.threads
    resources:
        mem_mb=launch.memory,
        runtime=launch.minutes,
    params:
        script=launch.script("search_thresholds.py"),
        label=launch.label,
    message:
        "Search: {params.label}"
    shell:
        "{params.script:q} {wildcards.job} 2> {log:q}"
