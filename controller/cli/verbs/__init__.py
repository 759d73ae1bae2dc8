"""What each verb does and prints. `syntax` declares them, and `driving` runs a controller."""
