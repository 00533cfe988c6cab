# One linear layer.
{}
