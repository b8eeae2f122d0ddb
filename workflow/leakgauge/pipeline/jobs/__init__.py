"""Files: the cache of shards, the result tables, and the published folder of a study."""
