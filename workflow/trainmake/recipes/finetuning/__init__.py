"""What the recipes that fine-tune an image network share: its body, its rates and its views."""
