"""The settings file, with LLMHEALTH_* variables laid over it."""

import os
import re
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import durationpy
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from llm_health.errors import CouldNotLook
from llm_health.text import printable

MAX_FILE_BYTES = 1 << 20
_PLAIN_WORDS = {
    "extra_forbidden": "unknown key",
    "model_type": "must hold keys and values, each colon followed by a plain space",
}


class BadSettings(CouldNotLook):
    """Its text names the file or key at fault, in one line."""


def parse_duration(text: object) -> float:
    try:
        duration: timedelta = durationpy.from_str(str(text))
    except (ValueError, OverflowError):
        raise ValueError("write a duration such as 500ms, 30s, 5m or 1h30m") from None
    return duration.total_seconds()


def parse_objective(written: object) -> float:
    try:
        share = float(str(written).removesuffix("%")) / (100 if str(written).endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise ValueError("write a share such as 99.9% or 0.999")
    return round(share, 9)


def split_host_port(text: str) -> tuple[str, int]:
    parts = urlsplit(f"//{text}")
    if parts.port is None:
        raise ValueError("write host:port")
    return parts.hostname or "", parts.port


def _check_host_port(text: str) -> str:
    split_host_port(text)
    return text


Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)]
CRDName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]+(\.[-a-z0-9]+){2,}$")]
HostPort = Annotated[str, AfterValidator(_check_host_port)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _allow_empty(cls, keys: object) -> object:
        """YAML reads a section whose keys are all commented out as null."""
        return {} if keys is None else keys


class Stuck(Section):
    after: Duration = 300
    startup: Duration = 1200


class ConnectTo(Section):
    source: str = Field(alias="from", min_length=1)
    to: HostPort


class Credential(Section):
    hosts: list[str] = Field(min_length=1)
    namespaces: list[str] = Field(min_length=1)
    token_file: Path


class External(Section):
    allow_billed: bool = False
    interval: Duration = 600
    daily_limit: int = Field(default=200, ge=0)


class Probe(Section):
    enabled: bool = True
    interval: Duration = 30
    timeout: Duration = 20
    failure_threshold: int = Field(default=3, ge=1, le=20)
    slow: Duration = 10
    list_by_header: bool = True
    replicas: bool = True
    ca_file: Path | None = None
    allowed_hosts: list[str] = []
    connect_to: list[ConnectTo] = []
    service_account: Name = "llm-health-probe"
    audience: str | None = None
    credentials: list[Credential] = []
    tokens_over_http: bool = Field(default=False, alias="tokensOverHTTP")
    external: External = External()


class Events(Section):
    enabled: bool = True


class Metrics(Section):
    labels: list[str] = Field(default=[], max_length=20)


class Slo(Section):
    objective: Annotated[float, BeforeValidator(parse_objective)] = 0.99


class LeaderElection(Section):
    enabled: bool = False
    namespace: Name | None = None
    name: Name = "llm-health"


class Watch(Section):
    timeout: Duration = 60
    discovery: Duration = 10


class Controller(Section):
    """What we know of one upstream controller. An entry with a built-in's name changes the fields it sets."""

    name: str
    label: str = Field(default="", pattern=r"^[-\w./]+=[-\w.]+$")
    lease: Name | None = None
    webhooks: list[Name] = []
    reconciles: list[CRDName] = []
    # It writes the HTTPRoutes of these kinds, though another controller reconciles the rest.
    routes: list[CRDName] = []
    needs: list[CRDName] = []
    finalizers: list[str] = []
    carries_requests: bool = False
    # Its Gateway asks it about each request. It runs apart from that Gateway, in one of these namespaces.
    authorizes_from: list[Name] = []
    replaces: list[str] = []

    def removes(self, finalizer: str) -> bool:
        return any(fnmatchcase(finalizer, pattern) for pattern in self.finalizers)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=to_camel,
        validate_default=False,
        env_prefix="llmhealth",
        env_prefix_target="all",
        env_nested_delimiter="__",
    )

    listen: HostPort = "127.0.0.1:8080"
    key_file: Path = Path("/var/run/secrets/llm-health/key")
    namespaces: list[Name] = []
    platform_namespaces: list[Name] = []
    selector: str = ""
    kinds: list[str] = []
    required_crds: list[CRDName] | None = Field(default=None, alias="requiredCRDs")
    stuck: Stuck = Stuck()
    probe: Probe = Probe()
    events: Events = Events()
    metrics: Metrics = Metrics()
    slo: Slo = Slo()
    leader_election: LeaderElection = LeaderElection()
    watch: Watch = Watch()
    controllers: list[Controller] = []

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        variables = EnvSettingsSource(settings_cls)
        # Keys are camelCase, so FAILURE_THRESHOLD and FAILURETHRESHOLD must be the same name.
        variables.env_vars = {
            re.sub(r"(?<!_)_(?!_)", "", name).lower(): value
            for name, value in os.environ.items()
            if name.startswith("LLMHEALTH_")
        }
        return variables, init_settings


def load(path: Path | None) -> Settings:
    try:
        return Settings(**_read(path) if path else {})
    except ValidationError as error:
        problems = [
            ".".join(map(str, problem["loc"])) + ": " + _PLAIN_WORDS.get(problem["type"], problem["msg"])
            for problem in error.errors()[:5]
        ]
        said = printable("; ".join(problems).replace("Value error, ", ""), 600)
        raise BadSettings(f"bad settings: {said}") from None
    except SettingsError as error:
        raise BadSettings(f"bad LLMHEALTH_ variable (write a list as JSON): {error}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise BadSettings(f"{path} is larger than 1 MiB")
        document = YAML(typ="safe", pure=True).load(content)
    except OSError as error:
        raise BadSettings(f"cannot read {path}: {error.strerror}") from None
    except (YAMLError, RecursionError, ValueError) as error:
        raise BadSettings(f"{path} is not valid YAML: {printable(str(error), 300)}") from None
    if not isinstance(document, dict | None):
        raise BadSettings(f"{path} must hold keys and values, such as 'probe: {{interval: 30s}}'")
    # pydantic-settings would take a key with a leading underscore as an option of its own.
    if odd := [key for key in document or {} if not str(key)[:1].isalpha() or not isinstance(key, str)]:
        raise BadSettings(f"bad settings: {printable(str(odd[0]))}: unknown key")
    return document or {}
