"""Many runs: planning, launching and watching them."""
