"""litellm, set up to translate calls and do nothing else. No other module imports it."""

import math
import os
import warnings
from datetime import datetime
from functools import cache
from typing import Any

from rsistore.gateway.chat import Json


@cache
def load_litellm() -> Any:
    # Otherwise the import loads .env and fetches a price list, which would change under a campaign.
    os.environ.update(
        LITELLM_MODE="PRODUCTION",
        LITELLM_OFFLINE_MODE="true",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    )
    warnings.filterwarnings("ignore", category=UserWarning, module="pydantic")  # about litellm's own types
    import litellm

    module: Any = litellm
    module.suppress_debug_info = True
    module.verbose_logger.disabled = True
    module.disable_token_counter = True  # only the provider's counts are used
    module.REPEATED_STREAMING_CHUNK_LIMIT = math.inf  # a model that repeats itself is no outage
    return module


async def complete(request: Json) -> Any:
    """A response, or a stream of chunks."""
    log = _silent_log()(
        request["model"], request["messages"], request["stream"], "acompletion", datetime.now(), "rsis", ""
    )
    log.stream_options = request.get("stream_options")  # some providers' streams look for it there
    return await load_litellm().acompletion(**request, litellm_logging_obj=log)


async def warm_up() -> None:
    """litellm imports more at its first call, which no trial should wait for. This one reaches no server."""
    messages = [{"role": "user", "content": "?"}]
    await complete({"model": "openai/gpt-4o", "messages": messages, "stream": False, "mock_response": "!"})


async def close_connections() -> None:
    """litellm keeps its clients for each event loop, so call this before the loop ends."""
    if load_litellm.cache_info().currsize:
        await load_litellm().close_litellm_async_clients()


@cache
def _silent_log() -> Any:
    """litellm prices and logs each call for callbacks that nobody set, which is over half of its time."""
    load_litellm()
    from litellm.litellm_core_utils.litellm_logging import Logging

    def skip(*arguments: object, **options: object) -> None: ...
    async def skip_later(*arguments: object, **options: object) -> None: ...

    skipped = {"response_cost_calculator": skip, "success_handler": skip, "async_success_handler": skip_later}
    return type("SilentLog", (Logging,), skipped)
