"""From a study file to the jobs that compute it."""
