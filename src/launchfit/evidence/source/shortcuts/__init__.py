"""Ways to save time, one to a file. Each can be deleted without changing the answer of a default run."""
