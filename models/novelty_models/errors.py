class ModelError(Exception):
    """A model or its input cannot be used. The message names the cause and the remedy."""
