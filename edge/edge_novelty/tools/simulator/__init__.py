"""A small ray tracer and two worlds, with exact truth. Serves the demo, the tests and the experiments."""
