"""The errors that tokend reports to its users. Each message names the cause."""


class TokendError(Exception):
    """Something that the user can put right, as opposed to a bug."""


class InvalidInput(TokendError):
    """A text, id or option that can't be used."""


class LimitExceeded(TokendError):
    """A request, or the reply that it asks for, passes a stated limit."""


class ModelError(TokendError):
    """A model that can't be fetched, is corrupt, or uses a feature that tokend lacks."""
