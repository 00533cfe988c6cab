"""What can be done with a trained model on the target domain."""
