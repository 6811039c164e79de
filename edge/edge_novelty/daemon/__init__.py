"""The process around a Watcher: threads, sockets, signals and status."""
