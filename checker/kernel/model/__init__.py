"""What a claim is about: networks and their activations."""
