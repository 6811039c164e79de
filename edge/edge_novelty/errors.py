class NoveltyError(Exception):
    """A refusal. The message names the cause and the remedy."""
