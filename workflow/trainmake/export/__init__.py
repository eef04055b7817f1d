"""The one export gate: a file exists only if its real runtimes gave PyTorch's answer."""
