"""The server engine's abilities, and how its models are pinned and counted. Importing this loads no HTTP library."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from steinerscale.engines.base import ENGINES, SAMPLING_ABILITIES, Engine, EngineBackend, ModelSource, Sampling
from steinerscale.engines.local import hub
from steinerscale.engines.local.chat import ChatTokenizer
from steinerscale.engines.options import check_template_arguments, model_shaping_options, parse_options
from steinerscale.engines.server.completions import setting_fields
from steinerscale.engines.server.endpoint import ServerOptions, check_settings, endpoint_of, server_tokenizer
from steinerscale.errors import SteinerscaleError


@ENGINES.register
class ServerBackend(EngineBackend):
    name = "server"
    Options = ServerOptions
    libraries = ("aiohttp",)
    # Its first replies show whether a server has the first two. The next three only describe the server's model.
    abilities = (
        *("enforce_format", "logprobs", "adapter", "quantization", "tensor_parallel"),
        *("reasoning_effort", "no_temperature", *SAMPLING_ABILITIES),
    )
    meters_cost = True

    def shaping_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return model_shaping_options(options)

    def pin(self, id: str, revision: str | None) -> str | None:
        """The name may be private, so the Hub is asked only if a revision says that the model is there."""
        if revision is None and not find_spec("transformers"):
            return None  # A pinned model's text is cut by its tokenizer, which could not be loaded.
        if revision is None and not hub.is_local(id):
            snapshot = hub.cached_snapshot(id, None)
            return snapshot.name if snapshot else None
        if revision is None and not (Path(id).expanduser() / "config.json").is_file():
            return None  # a path on the server's machine
        return hub.model_version(id, revision)

    def fetch(self, source: ModelSource) -> str:
        self.tokenizer(source)
        return "its weights are the server's"

    def tokenizer(self, source: ModelSource) -> ChatTokenizer | None:
        return server_tokenizer(source)

    def check(self, source: ModelSource, options: ServerOptions) -> None:
        endpoint_of(options)
        check_template_arguments(source)
        if source.adapter:
            raise SteinerscaleError(
                f"{source.id}: a server loads its own adapters. Use the name under which it serves the adapter "
                "as the model, without `adapter`."
            )

    def has_temperature(self, source: ModelSource) -> bool:
        try:
            return parse_options(ServerOptions, self.name, source.options).provider_for(source.id).has_temperature
        except SteinerscaleError:
            return True  # Bad options are reported when they are checked, which a command such as `status` never does.

    def check_sampling(self, source: ModelSource, options: ServerOptions, sampling: Sampling) -> None:
        fields = options.extra_fields | setting_fields(sampling, source.template_arguments)
        check_settings(options.provider_for(source.id), source.id, fields)

    def check_unchanged(self, source: ModelSource) -> None:
        if source.served_as and find_spec("aiohttp"):
            from steinerscale.engines.server.engine import check_same_model

            check_same_model(source)

    def start(self, source: ModelSource, options: ServerOptions, longest: int) -> Engine:
        from steinerscale.engines.server.engine import ServerEngine

        return ServerEngine(source, endpoint_of(options), longest)
