"""A variational autoencoder whose decoder emits Gabor wave packets for a fixed renderer."""
