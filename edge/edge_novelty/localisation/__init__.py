"""Where on the map the camera is. No I/O."""
