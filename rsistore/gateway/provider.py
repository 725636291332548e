"""Where a model is, which APIs it speaks there, and its key."""

import ssl
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from rsistore.errors import BadInput
from rsistore.gateway import prices
from rsistore.gateway.apis.base import ModelRequest
from rsistore.gateway.apis.chat import ChatRequest
from rsistore.gateway.apis.gemini import GeminiRequest
from rsistore.gateway.apis.messages import MessagesRequest
from rsistore.gateway.apis.responses import ResponsesRequest
from rsistore.gateway.relay import Outgoing
from rsistore.gateway.throttle import Throttle
from rsistore.gateway.translator import Translator
from rsistore.records.lenient import Json
from rsistore.records.settings import ModelSettings
from rsistore.store.secrets import Secrets, is_credential

# For a model that litellm does not list.
_UNLISTED_REPLY_TOKENS = 4096
_UNLISTED_WINDOW = 1_000_000
_SHORTEST_REAL_KEY = 16


class Service(NamedTuple):
    """A provider that the gateway calls without litellm."""

    address: str | None
    api: type[ModelRequest] = ChatRequest
    other_keys: tuple[str, ...] = ()  # variables beside PROVIDER_API_KEY


SERVICES = {
    "openai": Service("https://api.openai.com/v1"),
    "anthropic": Service("https://api.anthropic.com", MessagesRequest, ("ANTHROPIC_AUTH_TOKEN",)),
    "gemini": Service("https://generativelanguage.googleapis.com", GeminiRequest, ("GOOGLE_API_KEY",)),
    "deepseek": Service("https://api.deepseek.com/beta"),
    "groq": Service("https://api.groq.com/openai/v1"),
    "openrouter": Service("https://openrouter.ai/api/v1", other_keys=("OR_API_KEY",)),
    "xai": Service("https://api.x.ai/v1"),
    "hosted_vllm": Service(None),
}


class Provider:
    """Raises BadInput if the provider is unknown or its key is missing."""

    def __init__(
        self, model: ModelSettings, variables: Mapping[str, str], translator: Translator, throttle: Throttle
    ) -> None:
        self.model, self.throttle, self._translator = model, throttle, translator
        self.listed = prices.listing(model.name)
        self.prices = prices.PriceList(model, self.listed)
        self.window: int = self.listed.get("max_input_tokens") or _UNLISTED_WINDOW
        self.reply_allowance = _UNLISTED_REPLY_TOKENS  # where nothing limits a reply
        self.kind, _, self.model_id = model.name.partition("/")
        if not self.model_id:
            self.kind, self.model_id = self.listed.get("litellm_provider", ""), model.name
        self.service = SERVICES.get(self.kind)
        self.api: type[ModelRequest] = self.service.api if self.service else ChatRequest
        self._given_address = model.api_base
        if self.service:
            self._set_up(self.service, variables)
        else:
            self.kind, needed = translator.describe(model)
            self.keys = self._find_key([f"{self.kind.upper()}_API_KEY", *needed], needed, variables)
        self._key = next(iter(self.keys.values()), None)
        key = {"API_KEY": self._key} if self._key else {}
        # litellm finds a cloud's credentials by itself, and an error may quote the headers that it signed.
        found = {name: value for name, value in variables.items() if not self.service and is_credential(name)}
        self.secrets = Secrets(found | key)
        # A local server's key may be an ordinary word, which a model is free to write.
        self.reply_secrets = Secrets(key if len(self._key or "") >= _SHORTEST_REAL_KEY else {})

    @property
    def modern(self) -> bool:
        """Whether it is one of OpenAI's own models."""
        return self.kind == "openai" and (bool(self.listed) or not self._given_address)

    def speaks(self, request: ModelRequest) -> bool:
        """Whether a request can be sent as it is. One for a provider that litellm calls always can."""
        return self._speaks.get(request.api, False) if self.service else not request.free

    def lacks_path(self, request: ModelRequest, refers: bool) -> bool:
        """Takes note of a 404. Servers that copy OpenAI's chat completions often have no Responses."""
        if self.service and request.path in self._unproven:
            if not refers:  # or else what it named may be all that is missing
                self._speaks["responses"] = False
            return True
        return bool(self.service) and request.free

    def must_offer(self, request: ModelRequest) -> bool:
        """Whether to turn such a call away is an outage, and not something that any caller can ask for."""
        if request.api == "gemini" and request.version not in ("", "v1beta"):
            return False
        embeds = "embed" in self.model.name or self.listed.get("mode") == "embedding"
        return request.path != "responses/compact" and request.generates != embeds

    def note_answer(self, request: ModelRequest) -> None:
        self.throttle.note_answer()
        if self.service:
            self._unproven.discard(request.path)

    def takes_temperature(self, request: ModelRequest) -> bool:
        listed = self.listed
        effort = request.fields.get("reasoning_effort") or listed.get("default_reasoning_effort")
        always_reasons = (
            self.kind in ("openai", "azure") and listed.get("supports_reasoning") and effort != "none"
        )
        return not (request.reasons() or always_reasons or listed.get("supports_sampling_params") is False)

    def outgoing(self, request: ModelRequest, changes: Json) -> Outgoing:
        path, named = request.addressed(self.model_id)
        body = request.body(named | changes)
        if not self.service:
            return self._translator.outgoing(request, body, self.model.name, self.model.api_base, self._key)
        sent = {name.lower() for name, _ in request.headers}
        headers = [*request.headers, *((name, value) for name, value in self._headers if name not in sent)]
        asked = request.version if request.api == "gemini" else None
        version = "" if self._versioned else f"/{asked or self._version}"
        url = f"{self._address}{version}/{path}" + f"?{request.query}" * bool(request.query)
        return Outgoing(url, headers, body, self._proxy, _tls() if url.startswith("https:") else None)

    def bridged(self, request: ModelRequest, body: bytes, gateway: str, token: str) -> Outgoing:
        """A call for litellm to translate, and then to make through the gateway at `gateway`."""
        prefix = {"chat": "openai", "responses": "openai/responses", "messages": "anthropic"}.get(
            self.api.api
        )
        address = gateway + {"messages": "", "gemini": "/v1beta"}.get(self.api.api, "/v1")
        name = f"{prefix or self.kind}/{self.model_id}"
        return self._translator.outgoing(request, body, name, address, token, bridged=True)

    def _set_up(self, service: Service, variables: Mapping[str, str]) -> None:
        prefix = self.kind.upper()
        given = (
            self.model.api_base or variables.get(f"{prefix}_BASE_URL") or variables.get(f"{prefix}_API_BASE")
        )
        if not (address := given or service.address) or urlsplit(address).scheme not in ("http", "https"):
            hint = 'give its server, as in `api_base = "http://127.0.0.1:8000/v1"`'
            raise BadInput("model", f"the model {self.model.name} has no HTTP address", hint)
        self._given_address = given
        self._address = address.rstrip("/").removesuffix("/messages")
        self._version = "v1beta" if service.api is GeminiRequest else "v1"
        self._versioned = service.api is ChatRequest or self._address.endswith(("/v1", "/v1beta", "/v1alpha"))
        parts = urlsplit(address)
        local = parts.hostname in ("localhost", "127.0.0.1", "::1")
        self._proxy = None if local or proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)

        self._speaks = {service.api.api: True}
        self._unproven: set[str] = set()
        if service.api is ChatRequest:
            route, _, rest = self.model_id.partition("/")
            self.model_id = rest if route in ("responses", "chat_completions") and rest else self.model_id
            if route == "responses" or self.listed.get("mode") == "responses":
                self.api = ResponsesRequest
            elif given or self.kind != "openai":
                self._unproven.add("responses")
            self._speaks = {"chat": self.api is ChatRequest, "embeddings": True}
            self._speaks["responses"] = route != "chat_completions"

        usual = [f"{prefix}_API_KEY", *service.other_keys]
        self.keys = self._find_key(usual, usual[:1], variables)
        self._headers = [("anthropic-version", "2023-06-01")] if service.api is MessagesRequest else []
        for name, key in self.keys.items():
            header = {"messages": "x-api-key", "gemini": "x-goog-api-key"}.get(service.api.api)
            bearer = not header or name.endswith("_AUTH_TOKEN")
            self._headers.append(
                (header, key) if header and not bearer else ("authorization", f"Bearer {key}")
            )
        if self.kind == "openai" and (organization := variables.get("OPENAI_ORGANIZATION")):
            self._headers.append(("openai-organization", organization))

    def _find_key(self, usual: list[str], needed: list[str], variables: Mapping[str, str]) -> dict[str, str]:
        """By its variable's name; empty if the provider needs none."""
        if named := self.model.api_key_env:
            usual = needed = [named]
        for name in usual:
            if key := variables.get(name, "").strip():
                return {name: key}
        # A local server needs no key, and some clouds find their credentials by themselves.
        if needed and (named or not self._given_address):
            hint = f"export {needed[-1]}, or put it in the .env file beside rsis.toml"
            message = f"the model {self.model.name} needs a key, and {needed[-1]} is not set"
            raise BadInput("key", message, hint)
        return {}


@cache
def _tls() -> ssl.SSLContext:
    """The system's authorities, and those that the official clients bring."""
    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context
