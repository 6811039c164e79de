"""Findings as landmarks: detection, association, position and belief. No I/O."""
