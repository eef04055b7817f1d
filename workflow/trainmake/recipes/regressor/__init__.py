"""A regressor: any image network, fine-tuned to give one or several numbers for a photo."""
