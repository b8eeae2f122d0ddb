"""From a study file to its result tables."""
