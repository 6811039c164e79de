"""What runs on every frame before the filters: the quality gate and saliency."""
