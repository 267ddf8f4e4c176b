"""What knows nothing of networks: files, tasks, progress, wording and neighbour search."""
