"""Fits the small models that judge revisits, detections, identity and absence."""
