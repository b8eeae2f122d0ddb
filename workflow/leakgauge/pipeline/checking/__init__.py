"""A whole submission, checked without a study: every output is read, and all are attacked."""
