"""What a dataset holds, and which of its images serve which purpose. Nothing here imports torch."""
