"""Training and scoring one run."""
