"""Running tasks in other processes or on other machines. A launcher knows nothing of what a task does."""
