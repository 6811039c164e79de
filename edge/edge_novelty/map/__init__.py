"""The site as keyframes, links and places. No I/O."""
