"""What the fine-tuning recipes share: the network's body, its learning rates and its augmentation."""
