class StreamError(Exception):
    """A source, socket or message cannot be used. The message names the cause and the remedy."""
