rule compute_spectra:
    """Measure the norms of a kernel, or the singular values of a release."""
    input:
        launch.inputs("spectra", ancient),
    output:
        launch.shard("spectra"),
    log:
        launch.log("spectra"),
    threads: launch.threads("spectra")
    resources:
        mem_mb=launch.memory("spectra"),
        runtime=launch.runtime("spectra"),
    params:
        label=launch.label("spectra"),
    message:
        "Spectra: {params.label}"
    shell:
        launch.command("spectra")
