"""The gateway, started only if something calls a model."""

import math
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rsistore.gateway.meter import Meter, Role
from rsistore.records.plans import Plan
from rsistore.records.settings import ModelSettings
from rsistore.sandboxes.base import GatewayAccess

if TYPE_CHECKING:
    from rsistore.gateway.server import Gateway, ModelSession


def model_named(choice: str | ModelSettings | None, default: ModelSettings | None) -> ModelSettings | None:
    """A verifier's or proposer's model. A bare name that is the harness's own takes its address and price."""
    if isinstance(choice, ModelSettings):
        return choice
    if default and choice in (None, default.name):
        return replace(default, temperature=None, max_tokens=None, trial_tokens=None, prompt_file=None)
    return ModelSettings(choice) if choice else None


def trial_models(plan: Plan) -> list[ModelSettings]:
    """Every model that a trial of this plan may call."""
    verifiers = [suite.verifier for suite in plan.suites.values()]
    graders = [model_named(v.model, plan.model) for v in verifiers if not isinstance(v, str) and v.model]
    return [model for model in (plan.model, *plan.roles.values(), *graders) if model]


class Models:
    def __init__(
        self, meter: Meter, variables: Mapping[str, str], warn: Callable[[str], None] = lambda message: None
    ) -> None:
        self.meter, self._variables, self._warn = meter, variables, warn
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._gateway: Gateway | None = None

    @property
    def gateway(self) -> "Gateway":
        with self._lock:
            if self._gateway is None:
                from rsistore.gateway.server import Gateway

                self._gateway = self._stack.enter_context(Gateway(self.meter, self._variables, self._warn))
            return self._gateway

    def open(
        self,
        model: ModelSettings,
        role: Role,
        prompt: str | None = None,
        others: Mapping[str, ModelSettings] = {},
    ) -> tuple["ModelSession", GatewayAccess]:
        """A token for the caller that `role` names. It reaches `model`, and `others` too."""
        from rsistore.gateway.server import OfferedModel

        first, *rest = (OfferedModel(each, each.aliases or ()) for each in (model, *others.values()))
        session = self.gateway.session(first, role, expected_prompt=prompt, others=rest)
        names = {name: other.name for name, other in others.items()}
        return session, GatewayAccess(self.gateway.host, self.gateway.port, session.token, model.name, names)

    @property
    def most_calls(self) -> float:
        """How many calls at once the providers' rate limits are thought to allow."""
        return (
            min((each.width for each in self._gateway.throttles()), default=math.inf)
            if self._gateway
            else math.inf
        )

    @property
    def busy(self) -> bool:
        """Whether a provider is turning every call away for its rate limit, and is still waited for."""
        return bool(self._gateway and any(each.awaited for each in self._gateway.throttles()))

    def keys(self) -> dict[str, str]:
        """What a gateway on another machine needs of the variables, for the models that were checked."""
        return self._gateway.keys() if self._gateway else {}

    def close(self) -> None:
        self._stack.close()
