"""The server engine's backend, options and endpoint. Importing this loads no HTTP library.

`engine.py` makes replies of what `client.py` gets for the requests of `completions.py`. `providers.py` has all that is
known to differ between providers, and `trials.py` finds out the rest.
"""

import os
import re
import ssl
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal
from urllib.parse import SplitResult, parse_qsl, urlsplit

from pydantic import Field

from steinerscale.engines.base import ENGINES, SAMPLING_ABILITIES, Engine, ModelSource, Sampling
from steinerscale.engines.local import hub
from steinerscale.engines.local.chat import ChatTokenizer
from steinerscale.engines.options import ChatModelBackend, EngineOptions, parse_options
from steinerscale.engines.server.completions import RESERVED_FIELDS, study_fields
from steinerscale.engines.server.providers import Provider, ProviderName, provider_at, provider_for
from steinerscale.errors import SteinerscaleError
from steinerscale.privacy import LONG_SECRET, private_texts, redact
from steinerscale.served_model import ServedModel, change_of_model

_LETTERS_AND_DIGITS = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S+")
_KEY_ADVICE = "Put the key in an environment variable, and give that variable's name as `api_key_env`."


class ServerOptions(EngineOptions):
    base_url: str
    """An OpenAI-compatible endpoint, without a password."""
    api_key_env: str | None = None
    """The environment variable with the key. `OPENAI_API_KEY` is used unasked only for api.openai.com."""
    provider: ProviderName | None = None
    """[Whose quirks](engines.md#providers) to allow for. By default it is known from `base_url`."""
    service_tier: Literal["flex"] | None = None
    """`flex` is slower, at half the `price`."""
    concurrency: int | None = Field(None, ge=1, le=4096)
    """Requests in flight, for each worker. By default 32, and 1 for Ollama."""
    requests_per_minute: float | None = Field(None, gt=0)
    """For each model and job, so divide the account's limit among shards."""
    timeout: float = Field(900, gt=0)
    """Seconds for one attempt, not counting its wait behind our other requests."""
    retries: int = Field(5, ge=0, le=100)
    """After a time-out, a lost connection or 5xx."""
    tokenizer: str | None = None
    """For counting and cutting text, with `transformers`. By default the model's, if it is here. Without one, quotes
    are cut shorter than `peer_tokens`."""
    opens_reasoning: bool | None = None
    """Whether the server's chat template opens `<think>`. By default a trial request finds out."""
    also_served_as: list[str] = Field(default_factory=list)
    """Other names of the same model, such as `[/scratch/*/qwen]`."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """More fields for each request, other than sampling settings."""

    @property
    def url(self) -> SplitResult:
        with suppress(ValueError):
            url = urlsplit(self.base_url)
            if url.scheme in ("http", "https") and url.hostname and url.port != 0:
                return url
        raise SteinerscaleError("`base_url` must be an address such as http://127.0.0.1:8000/v1")

    @property
    def extra_fields(self) -> dict[str, Any]:
        """What the options add to each request."""
        return self.extra_body | self.model_dump(include={"service_tier"}, exclude_none=True)

    def provider_for(self, model: str) -> Provider:
        if self.provider == "generic":
            return Provider()  # The user's word, against whatever the model's name suggests.
        return provider_for(self.provider or provider_at(self.url), model, self.extra_body)


@ENGINES.register
class ServerBackend(ChatModelBackend):
    name = "server"
    Options = ServerOptions
    libraries = ("aiohttp",)
    # Its first replies show whether a server has the first two. The next two only describe the server's model, and
    # `check` says what to write in place of an `adapter`.
    abilities = (
        *("enforce_format", "logprobs", "quantization", "tensor_parallel"),
        *("adapter", "reasoning_effort", "no_temperature", *SAMPLING_ABILITIES),
    )
    meters_cost = True

    def pin(self, id: str, revision: str | None) -> str | None:
        """The name may be private, so the Hub is asked only if a revision says that the model is there."""
        if revision is not None:
            return hub.model_version(id, revision)
        if not find_spec("transformers"):
            return None  # A pinned model's text is cut by its tokenizer, which could not be loaded.
        if hub.is_local(id):  # The path may be one on the server's machine.
            return hub.model_version(id, None) if (Path(id).expanduser() / "config.json").is_file() else None
        snapshot = hub.cached_snapshot(id, None)
        return snapshot.name if snapshot else None

    def check_unchanged(self, source: ModelSource) -> None:
        """Refuse a server that lists other weights than the log's. One that cannot be asked passes."""
        if source.served_as and (root := listed_root(source)):
            options = server_options(source)
            if change := change_of_model(ServedModel("", root), source.served_as, options.also_served_as):
                raise SteinerscaleError(f"{source.id}: the server at {options.url.netloc} {change}")

    def fetch(self, source: ModelSource) -> str:
        self.tokenizer(source)
        return "its weights are the server's"

    def tokenizer(self, source: ModelSource) -> ChatTokenizer | None:
        """The tokenizer that the options name, or else that of a pinned model."""
        name = source.options.get("tokenizer")
        if not (name or source.commit):
            return None
        if not find_spec("transformers"):
            cause = "the option `tokenizer` asks" if name else "its `revision` or its earlier runs ask"
            raise SteinerscaleError(
                f"Its text is to be cut by a tokenizer, as {cause}, and that needs the library transformers. "
                "Run pip install transformers"
            )
        if name and name != source.id:
            source = replace(source, id=name, commit=None)
        return ChatTokenizer(source)

    def check(self, source: ModelSource, options: ServerOptions) -> None:
        Endpoint(options, source.id)
        super().check(source, options)
        if source.adapter:
            raise SteinerscaleError(
                f"{source.id}: a server loads its own adapters. Use the name under which it serves the adapter "
                "as the model, without `adapter`."
            )

    def start(self, source: ModelSource, options: ServerOptions, longest: int) -> Engine:
        from steinerscale.engines.server.engine import ServerEngine

        return ServerEngine(source, Endpoint(options, source.id), self.tokenizer(source), longest)


class Endpoint:
    """A model on a server: its address, key and provider. No message repeats an option, which might hold a key."""

    def __init__(self, options: ServerOptions, model: str) -> None:
        self.options, self.model, url = options, model, options.url
        if "@" in url.netloc or url.fragment or {name for name, _ in parse_qsl(url.query, True)} - {"api-version"}:
            raise SteinerscaleError(f"`base_url` takes no password or query. {_KEY_ADVICE}")
        is_openai = (url.scheme, url.hostname) == ("https", "api.openai.com")
        self.key = _key_in(options.api_key_env or "OPENAI_API_KEY") if options.api_key_env or is_openai else None
        if self.key and len(self.key) >= LONG_SECRET and self.key in options.base_url:
            raise SteinerscaleError(f"`base_url` may not hold the key. {_KEY_ADVICE}")
        if "reasoning_effort" in options.extra_body:
            raise SteinerscaleError("Set `reasoning_effort` on the model, not in `extra_body`, so results name it.")
        if reserved := sorted(RESERVED_FIELDS & options.extra_body.keys()):
            raise SteinerscaleError(f"`extra_body` cannot set '{reserved[0]}'. The study decides how a model is asked.")
        self.host = url.netloc
        self.provider = options.provider_for(model)
        self.certificates = _certificates() if url.scheme == "https" else None
        self._secrets = private_texts({"options": options.model_dump()})
        if self.key:
            self._secrets.add(self.key)

    def url(self, path: str) -> str:
        base = self.options.url
        return base._replace(path=f"{base.path.rstrip('/')}/{path}").geturl()

    def error(self, problem: str) -> SteinerscaleError:
        return SteinerscaleError(f"The server at {self.host} {self.redact(problem)}")

    def quote(self, said: object) -> str:
        """What the server or the HTTP library said, without secrets, on one short line."""
        text = str(said) or (type(said).__name__ if isinstance(said, Exception) else "")
        return " ".join(self.redact(text).encode(errors="replace").decode().split())[:400]

    def redact(self, message: str) -> str:
        """The message without the key, whatever in the options may be one, and a proxy's password."""
        return re.sub(r"(?<=://)[^/\s]*@", "", redact(message, self._secrets))

    def redact_reply(self, text: str) -> str:
        """Take out only what no model would write by itself, since a reply that is changed is graded as changed."""
        keys = [secret for secret in self._secrets if secret == self.key or _LETTERS_AND_DIGITS.fullmatch(secret)]
        return redact(text, [key for key in keys if len(key) >= LONG_SECRET])


def _key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key and re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)*", variable):  # Any other "name" may be the key itself.
        raise SteinerscaleError(f"The environment variable {variable}, for the server's key, is not set.")
    if not key:
        raise SteinerscaleError(f"`api_key_env` names no environment variable that is set. {_KEY_ADVICE}")
    if not re.fullmatch(r"[!-~]+", key):
        raise SteinerscaleError(f"The key in {variable} has a space, a line break or a character outside ASCII.")
    return key


def _certificates() -> ssl.SSLContext | None:
    """Sites that inspect their traffic name their authority in REQUESTS_CA_BUNDLE, which aiohttp does not read."""
    bundle = os.environ.get("REQUESTS_CA_BUNDLE")
    if not bundle:
        return None
    try:
        if os.path.isdir(bundle):
            return ssl.create_default_context(capath=bundle)
        return ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise SteinerscaleError(f"REQUESTS_CA_BUNDLE names {bundle}, which holds no certificates: {error}") from None


def server_options(source: ModelSource) -> ServerOptions:
    return parse_options(ServerBackend(), source.options)


def check_samplings(source: ModelSource, samplings: Iterable[Sampling]) -> None:
    """Refuse, before any request, a setting that the model's provider is known to ignore."""
    options = server_options(source)
    for sampling in samplings:
        options.provider_for(source.id).check(source.id, options.extra_fields | study_fields(sampling, source))


def billed_as(source: ModelSource) -> tuple[bool, bool]:
    """Whether a server's model is billed at the flex tier's price, and whether it is billed for cache writes."""
    options = server_options(source)
    provider = options.provider_for(source.id)
    flex = provider.flex_is_half_price and options.extra_fields.get("service_tier") == "flex"
    return flex, provider.cache not in (None, "automatic")


def listed_root(source: ModelSource) -> str:
    """The weights that a server lists for the model. Empty if it lists none or cannot be asked."""
    with suppress(SteinerscaleError, ImportError):
        from steinerscale.engines.server.client import fetch_listing

        return fetch_listing(Endpoint(server_options(source), source.id)).root
    return ""
