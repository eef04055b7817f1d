"""The export gate: a file is published only if its real runtimes gave PyTorch's answer."""
