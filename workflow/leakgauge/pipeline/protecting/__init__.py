"""Writing a submission again with a guarantee, and recognising a folder that was so written."""
