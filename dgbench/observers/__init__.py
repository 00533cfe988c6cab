"""What watches a run as it trains: its record, checkpoints, progress and trackers."""
