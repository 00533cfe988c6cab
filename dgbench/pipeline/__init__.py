"""From a dataset's images to batches of tensors."""
