"""Pictures of a study's result tables: tables → `Chart` → PNG and PDF."""

from leakgauge.reports.plots.files import plot_files

__all__ = ["plot_files"]
