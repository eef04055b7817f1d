"""What the dataset kinds with boxes share: pairing files with photos, and placing the boxes on them."""
