"""The two paths of a frame: a glance at every one, and a look at some."""
