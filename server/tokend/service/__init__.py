"""The contract's methods over a set of models. Nothing here knows how a request arrived.

service = Service(Models.load(["gpt2"]))
reply = service.call("CountTokens", request.SerializeToString())
"""

from tokend.limits import Limits
from tokend.service.methods import Service
from tokend.service.models import Models

__all__ = ["Limits", "Models", "Service"]
