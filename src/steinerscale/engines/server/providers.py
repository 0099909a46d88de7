"""What differs between the providers of OpenAI-compatible endpoints: what they take, answer and complain of.

No other module knows one's ways. The facts come from each provider's documentation and client library. A server that is
not listed is taken to apply every field that it does not refuse, as vLLM's does. A proxy passes on answers and errors,
so those are read in every provider's dialect, whoever the provider is.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal
from urllib.parse import SplitResult

from steinerscale.core import NEUTRAL_SAMPLING
from steinerscale.engines.base import TokenCounts
from steinerscale.errors import SteinerscaleError

ProviderName = Literal["openai", "anthropic", "gemini", "deepseek", "mistral", "openrouter", "ollama", "generic"]

CACHE_MARKS = {"prompt_cache_breakpoint": {"mode": "explicit"}, "cache_control": {"type": "ephemeral"}}
"""The fields that mark, within a message, the end of a prefix to be cached."""
_SETTINGS = ("temperature", *NEUTRAL_SAMPLING, "reasoning_effort", "chat_template_kwargs", "logprobs", "service_tier")
"""The fields that stand for a key of the study, and have its name."""
_FILTERS = frozenset({"top_p", "top_k"})
_PENALTIES = frozenset({"presence_penalty", "frequency_penalty"})
_VLLM_FIELDS = frozenset({"top_k", "min_p", "repetition_penalty", "skip_special_tokens", "chat_template_kwargs"})


@dataclass(frozen=True)
class Provider:
    """How one provider treats the requests for one model."""

    hosts: tuple[str, ...] = ()
    """Patterns for the `host:port` of its `base_url`."""
    lacks: frozenset[str] = frozenset()
    """The fields that it ignores or refuses. They are never sent, and a study that asks for one is refused."""
    temperatures: tuple[float, float] | None = (0, 2)
    """The lowest and the highest that it applies, or None if it ignores all."""
    efforts: tuple[str, ...] | None = None
    """The values of `reasoning_effort` that differ, if it takes the others for one of these."""
    sends_neutral_values: bool = True
    """False if a field is best left out unless the study asks for it."""
    seed_field: str = "seed"
    cache: Literal["automatic", "prompt_cache_breakpoint", "cache_control"] | None = None
    """How a shared prefix comes to be billed at less: by itself, or where this field marks its end."""
    flex_is_half_price: bool = False
    """Not so everywhere: Groq's tier of that name costs as much as any."""
    routes: bool = False
    """Whether it passes each request on to one of several providers, whose weights and prices differ."""
    may_shorten_prompts: bool = True
    """False if it refuses a prompt that is too long, so that no trial has to be paid for."""
    drops_prompt_for_reply: bool = False
    """Whether it also drops the start of a prompt when the reply outgrows the context."""
    concurrency: int = 32

    @property
    def has_temperature(self) -> bool:
        return self.temperatures is not None and self.temperatures[0] < self.temperatures[1]

    def check(self, model: str, fields: Mapping[str, Any]) -> None:
        """Refuse the fields of a request if the provider would not do what they ask."""
        for name in _settings_in(fields):
            if name in self.lacks or (name == "temperature" and not self.temperatures):
                raise SteinerscaleError(f"{model}: its provider does not apply `{name}`. {how_to_unset(name)}")
        if "temperature" in fields and self.temperatures:
            temperature, (lowest, highest) = fields["temperature"], self.temperatures
            if not lowest <= temperature <= highest:
                fix = f"Keep it from {lowest:g} to {highest:g}." if lowest < highest else how_to_unset("temperature")
                raise SteinerscaleError(f"{model}: its provider does not apply `temperature: {temperature:g}`. {fix}")
        effort = fields.get("reasoning_effort")
        if effort and self.efforts and effort not in self.efforts:
            raise SteinerscaleError(
                f"{model}: its provider has no `reasoning_effort: {effort}` of its own. Use {', '.join(self.efforts)}, "
                "or switch its thinking off in `extra_body`."
            )

    def cache_fields(self, prefix_key: str | None) -> dict[str, Any]:
        """A request's fields for the cache. `prefix_key` names the text that it shares with others, if any."""
        fields: dict[str, Any] = {}
        if prefix_key and self.cache in CACHE_MARKS:
            fields[self.cache] = CACHE_MARKS[self.cache]
        if self.cache == "prompt_cache_breakpoint":
            # Otherwise OpenAI stores, and bills for, every whole prompt, which no other request matches.
            fields["prompt_cache_options"] = {"mode": "explicit"}
            if prefix_key:  # It sends the requests with one key to one machine.
                fields = {"prompt_cache_key": prefix_key} | fields
        return fields


PROVIDERS: dict[ProviderName, Provider] = {
    "openai": Provider(
        hosts=("api.openai.com:*", "*.api.openai.com:*", "*.openai.azure.com:*"),
        lacks=_VLLM_FIELDS,
        # Models before GPT-5.6 refuse the field, and cache without it. On Azure, a name does not tell them apart.
        cache="prompt_cache_breakpoint",
        flex_is_half_price=True,
        may_shorten_prompts=False,
    ),
    "anthropic": Provider(
        hosts=("api.anthropic.com:*",),
        # Unlike its own API, its compatible endpoint has no prompt cache.
        lacks=_VLLM_FIELDS | _PENALTIES | {"reasoning_effort", "seed", "logprobs", "service_tier", "cache_control"},
        temperatures=(0, 1),
        sends_neutral_values=False,  # It refuses any `top_p` beside a temperature.
        may_shorten_prompts=False,
    ),
    "gemini": Provider(
        hosts=("generativelanguage.googleapis.com:*",),
        lacks=_VLLM_FIELDS | _PENALTIES,
        cache="automatic",
        flex_is_half_price=True,
        may_shorten_prompts=False,
    ),
    "deepseek": Provider(
        hosts=("api.deepseek.com:*",),
        lacks=_VLLM_FIELDS | {"seed", "service_tier"},
        efforts=("low", "high", "max"),
        cache="automatic",
        may_shorten_prompts=False,
    ),
    "mistral": Provider(hosts=("api.mistral.ai:*",), seed_field="random_seed", may_shorten_prompts=False),
    "openrouter": Provider(
        hosts=("openrouter.ai:*", "*.openrouter.ai:*"),
        lacks=frozenset({"skip_special_tokens"}),
        cache="automatic",
        flex_is_half_price=True,
        routes=True,
    ),
    "ollama": Provider(
        hosts=("*:11434",), lacks=_VLLM_FIELDS | {"service_tier"}, drops_prompt_for_reply=True, concurrency=1
    ),
    "generic": Provider(),
}
SEED_FIELDS = {provider.seed_field for provider in PROVIDERS.values()}

# These models are the same behind any router or proxy, so they are known by how their names start. Open models that
# were trained to imitate one have its name further on.
_GEMINI_WITHOUT_SAMPLING = re.compile(r"gemini-(3\.5-flash-lite|3\.([6-9]|\d\d)|[4-9]\b|flash(-lite)?-latest)")
_CLAUDE_WITHOUT_SAMPLING = re.compile(r"claude-(fable|mythos|[a-z]+-(4[-.][7-9]|[5-9])\b)")
_GPT_WITH_BREAKPOINTS = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9]\b)")


def provider_at(url: SplitResult) -> ProviderName:
    """The provider that an address belongs to. Nothing is contacted."""
    address = f"{url.hostname}:{url.port or ''}"
    for name, provider in PROVIDERS.items():
        if any(fnmatchcase(address, pattern) for pattern in provider.hosts):
            return name
    return "generic"


def provider_for(name: ProviderName, model: str, extra_body: Mapping[str, Any]) -> Provider:
    """The provider's row of the table, with what is particular to this model."""
    provider, model = PROVIDERS[name], model.rpartition("/")[2]
    if name == "deepseek":
        if _deepseek_thinks(model, extra_body):
            return replace(provider, temperatures=None, lacks=provider.lacks | _FILTERS | _PENALTIES)
        return replace(provider, lacks=provider.lacks | {"reasoning_effort"})
    if _GEMINI_WITHOUT_SAMPLING.match(model):
        provider = replace(provider, temperatures=None, lacks=provider.lacks | _FILTERS)
    if _CLAUDE_WITHOUT_SAMPLING.match(model):
        provider = replace(provider, temperatures=(1, 1), lacks=provider.lacks | _FILTERS)
    if model.startswith("claude-") and "cache_control" not in provider.lacks:
        provider = replace(provider, cache="cache_control")
    if _GPT_WITH_BREAKPOINTS.match(model):
        provider = replace(provider, cache="prompt_cache_breakpoint", flex_is_half_price=True)
    return provider


def _deepseek_thinks(model: str, extra_body: Mapping[str, Any]) -> bool:
    if isinstance(switch := extra_body.get("thinking"), dict):
        return switch.get("type") != "disabled"
    return model != "deepseek-chat"


def routing(stated: Any, only: list[str]) -> dict[str, Any]:
    """OpenRouter's field `provider`: what the user `stated`, for providers that apply every field and are in `only`."""
    field: dict[str, Any] = {"require_parameters": True}
    if isinstance(stated, dict):
        field |= stated
    if only and len(field.get("only") or ()) != 1:  # A user's one choice may be narrower, as `deepinfra/fp8` is.
        field["only"] = only
    return field


def how_to_unset(setting: str) -> str:
    """The sentence that says what to write so that a model is not asked for this setting."""
    if setting == "temperature":
        return "Set `temperature: none` on this model."
    if setting in NEUTRAL_SAMPLING:
        return f"Set `{setting}: {json.dumps(NEUTRAL_SAMPLING[setting])}` on this model."
    return f"Remove `{setting}`."


def _settings_in(fields: Mapping[str, Any]) -> list[str]:
    return [name for name in _SETTINGS if fields.get(name) is not None]


# Their answers

FINISH_REASONS: dict[str, Literal["stop", "length"]] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
}
_LARGEST_CHARGE = 1e6


def revealed_by(listed_or_answered: Mapping[str, Any]) -> ProviderName | None:
    """The provider that an entry in a list of models, or a completion, gives away. Ollama may be on any port."""
    owner, fingerprint = listed_or_answered.get("owned_by"), listed_or_answered.get("system_fingerprint")
    return "ollama" if owner == "library" or fingerprint == "fp_ollama" else None


def content_and_reasoning(message: Mapping[str, Any]) -> tuple[str, str]:
    reasoning = text_of(message.get("reasoning") or message.get("reasoning_content"))
    if isinstance(message.get("content"), list):
        reasoning += "".join(text_of(chunk.get("thinking")) for chunk in message["content"])
    return text_of(message.get("content")) or text_of(message.get("refusal")), reasoning


def text_of(content: Any) -> str:
    """The text of a field that holds a string, nothing or, as Mistral's do, a list of chunks."""
    if isinstance(content, list):
        content = "".join(chunk["text"] for chunk in content if chunk.get("type", "text") == "text")
    # JSON can carry half of a surrogate pair, which no file can.
    return (content or "").encode(errors="replace").decode()


def token_counts(usage: dict[str, Any], most_read: int, most_written: int) -> TokenCounts:
    """An answer's `usage`. A count that is absent or impossible is None."""
    read = _count(usage, "prompt_tokens", most_read) or None
    cached = _count(usage.get("prompt_tokens_details"), "cached_tokens", read or 0)
    # OpenAI calls this count unadjusted, so it may take in the tokens that were read from the cache.
    cache_write = _count(usage.get("prompt_tokens_details"), "cache_write_tokens", read or 0)
    if read and cache_write:
        cache_write = min(cache_write, read - (cached or 0))
    written = _count(usage, "completion_tokens", most_written)
    total = _count(usage, "total_tokens", (read or 0) + most_written)
    reasoning = _count(usage.get("completion_tokens_details"), "reasoning_tokens", most_written)
    # Gemini counts reasoning in the total alone.
    if read and total and written is not None and total > read + written:
        reasoning, written = reasoning or total - read - written, total - read
    elif reasoning and written is not None and reasoning > written:
        written += reasoning
    return TokenCounts(read, cached, written, reasoning, cache_write, _charge(usage))


def _count(counts: Any, name: str, most: int) -> int | None:
    count = counts.get(name) if isinstance(counts, dict) else None
    return count if type(count) is int and 0 <= count <= most else None


def _charge(usage: dict[str, Any]) -> float | None:
    """What the server says that the request cost."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):  # With the user's own key to a provider, OpenRouter's `cost` is only its fee.
        details = usage.get("cost_details")
        parts.append(details.get("upstream_inference_cost") if isinstance(details, dict) else None)
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < _LARGEST_CHARGE]
    return float(sum(amounts)) if len(amounts) == len(parts) else None


# Their errors

NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_exceeded"  # OpenAI
    r"|credit balance is too low|reached your specified API usage limits"  # Anthropic
    r"|credits are depleted|Insufficient Balance"  # Gemini, DeepSeek
)
DAILY_QUOTA = re.compile(r'"quotaId":\s*"\w*PerDay')
"""Gemini asks for a wait of seconds all the same."""
RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
"""Gemini sends no Retry-After."""
NEVER_WITHIN_RATE = re.compile(r"Request too large")
"""OpenAI's HTTP 429 for one request with more tokens than the account has in a minute."""
SPENT_ON_REASONING = re.compile(r"max_tokens or model output limit was reached")
"""OpenAI's HTTP 400 for a reply that never got beyond its reasoning."""
NO_ROUTE_FOR_FIELDS = re.compile(r"No endpoints found that can handle the requested parameters")
"""OpenRouter's HTTP 404 when no provider applies every field. It does not say which is the trouble."""
_REFUSES_FIELD = re.compile(
    r"(?i)unsupported|not support|deprecated|unrecogni[sz]ed|unknown (name|param|field)|not permitted|not enabled"
    r"|not available|may only be|cannot both"
)


def refused_settings(fields: Mapping[str, Any], complaint: str) -> list[str]:
    """The study's settings among a request's fields that a complaint says, or may say, the model does not have."""
    if NO_ROUTE_FOR_FIELDS.search(complaint):
        return _settings_in(fields)
    if _REFUSES_FIELD.search(complaint):
        return [name for name in _settings_in(fields) if re.search(rf"\b{name}\b", complaint)]
    return []


def error_status(answer: Any) -> int | None:
    """The HTTP status of an error that came inside an answer with status 200, as OpenRouter's do."""
    if not isinstance(answer, dict):
        return None
    choices = answer["choices"] if isinstance(answer.get("choices"), list) else []
    for part in (answer, *choices):
        if isinstance(part, dict) and (part.get("error") or part.get("finish_reason") == "error"):
            code = str(part["error"].get("code")) if isinstance(part.get("error"), dict) else ""
            return int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    return None
