"""The default engine: DINOv2 tokens, registration evidence and a small trained head."""
