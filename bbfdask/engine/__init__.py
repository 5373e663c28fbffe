"""From stages to work: keys, the plan of what the store lacks, what each task does, and trained systems."""
