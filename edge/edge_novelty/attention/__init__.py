"""What runs on every frame, and decides when a look is due."""
