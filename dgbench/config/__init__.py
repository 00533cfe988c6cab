"""From Hydra overrides to runs."""
