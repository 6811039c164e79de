"""Every setting, its default, and the settings file."""

import difflib
import math
import re
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import tomli
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from edge_novelty.choices import ALERT_NAMES, AlertName, EngineName, FilterName, Mode, ProviderName
from edge_novelty.errors import NoveltyError
from novelty_models.kinds import Kind
from novelty_streams.sockets import Security

if TYPE_CHECKING:
    from novelty_streams.mqtt_connection import Broker

_LARGEST_FILE_BYTES = 2**20


def _ordered(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    if not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
        raise ValueError("write it as [left, top, right, bottom], in shares of the frame from 0 to 1")
    return box


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


Area = Annotated[tuple[float, float, float, float], AfterValidator(_ordered)]
Location = Annotated[Path, AfterValidator(_beside_the_file)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class CaptureSettings(_Section):
    width: int | None = Field(default=None, gt=0)
    height: int | None = Field(default=None, gt=0)
    fps: float | None = Field(default=None, gt=0)
    fourcc: str | None = Field(default=None, min_length=4, max_length=4)
    pipeline: str | None = None
    certificate: Location | None = None


class MqttSettings(_Section):
    url: SecretStr | None = None
    device: str | None = None
    prefix: str = Field(default="edge-novelty", pattern=r"^[^+#\x00]+$")
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Location | None = None
    site: str | None = Field(default=None, min_length=1, max_length=100)

    @field_validator("site")
    @classmethod
    def _needs_a_broker(cls, site: str | None, info: ValidationInfo) -> str | None:
        if site and not info.data.get("url"):
            raise ValueError("it needs a broker. Set mqtt.url too")
        return site

    @property
    def device_name(self) -> str:
        return self.device or socket.gethostname()

    def broker(self) -> "Broker":
        from novelty_streams.mqtt_connection import Broker

        if not self.url:
            raise NoveltyError("That needs an MQTT broker. Set mqtt.url.")
        password = self.password.get_secret_value() if self.password else None
        return Broker(self.url.get_secret_value(), self.device_name, self.prefix, self.username, password, self.ca_file)


class AlertSettings(_Section):
    url: SecretStr
    on: frozenset[AlertName] = Field(default=frozenset(ALERT_NAMES), min_length=1)
    pictures: bool = False
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    ca_file: Location | None = None


def _named_receivers(alerts: Any) -> Any:
    if not isinstance(alerts, dict) or any(
        not isinstance(each, dict | AlertSettings) or not re.fullmatch(r"(?!home_assistant$)[\w-]{1,40}", name, re.A)
        for name, each in alerts.items()
    ):
        raise ValueError("give each receiver a table such as [alerts.office], named in letters, digits, - and _")
    return alerts


class HomeAssistantSettings(_Section):
    discovery: bool = False
    prefix: str = Field(default="homeassistant", pattern=r"^[^+#\x00]+$")
    pictures: bool = False


class Settings(_Section):
    source: str | None = Field(default=None, repr=False)  # it may hold a password
    topic: str | None = None
    camera: str | None = Field(default=None, min_length=1, max_length=100)
    memory: Location | None = None
    quota_bytes: int | None = Field(default=None, ge=12 * 10**6)
    keep_days: float | None = Field(default=None, gt=0)
    poses: Location | None = None
    calibration: Location | None = None
    pass_gap_s: float = Field(default=600.0, gt=0)

    mode: Mode = "auto"
    engine: EngineName = "deep"
    filter: FilterName = "hybrid"
    filter_preset: Literal["calibrated", "paper"] = "calibrated"
    sensitivity: float = Field(default=0.5, ge=0, le=1)
    ignore: list[Area] = Field(default_factory=list)
    report_kinds: frozenset[Kind] = Field(default=frozenset(get_args(Kind)), min_length=1)
    pose_radius_m: float = Field(default=5.0, gt=0)

    provider: ProviderName = "auto"
    threads: int | None = Field(default=None, ge=1, le=256)
    max_looks_per_s: float = Field(default=8.0, gt=0)
    cpu_limit_cores: float | None = Field(default=None, gt=0)
    weights: Location | None = None
    models: Location | None = None
    offline: bool = False

    publish: str | None = None
    control: str | None = None
    keys: Location | None = None
    allow_unencrypted_network: bool = False
    capture: CaptureSettings = CaptureSettings()
    mqtt: MqttSettings = MqttSettings()
    alerts: Annotated[dict[str, AlertSettings], BeforeValidator(_named_receivers)] = Field(default_factory=dict)
    home_assistant: HomeAssistantSettings = HomeAssistantSettings()

    @property
    def security(self) -> Security:
        return Security(self.keys, self.allow_unencrypted_network)

    @property
    def threshold(self) -> float:
        """The probability above which a pixel is changed: 0.5 by default, 0.98 and 0.02 at the extremes."""
        return 1 / (1 + math.exp(8 * (self.sensitivity - 0.5)))


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """The first problem, in a line. It never repeats a value, which may be a password."""
    problem = error.errors()[0]
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{name}: {problem['msg'].removeprefix('Value error, ')}."
    in_receiver = len(problem["loc"]) > 2 and problem["loc"][0] == "alerts"
    known = [f"alerts.{problem['loc'][1]}.{key}" for key in AlertSettings.model_fields] if in_receiver else []
    for key, field in model.model_fields.items():
        section = field.default if isinstance(field.default, BaseModel) else None
        known += [f"{key}.{inner}" for inner in type(section).model_fields] if section else [key]
    close = difflib.get_close_matches(name, known, 1) or difflib.get_close_matches(str(problem["loc"][-1]), known, 1)
    return f"{name!r} is unknown. " + (
        f"Did you mean {close[0]!r}?" if close else "Remove it, or see docs/settings.md."
    )


def read_text(path: Path, largest_bytes: int) -> str:
    try:
        if path.stat().st_size > largest_bytes:
            raise NoveltyError(f"{path} is over the limit of {largest_bytes} bytes. Check that it is the right file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise NoveltyError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    except UnicodeDecodeError:
        raise NoveltyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _from_file(path: Path) -> dict[str, Any]:
    try:
        written = tomli.loads(read_text(path, _LARGEST_FILE_BYTES))
        return Settings.model_validate(written, context={"folder": path.parent}).model_dump(exclude_unset=True)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise NoveltyError(f"{path} is not TOML: {error}. Text needs quotes, and a path with \\ single ones.") from None
    except ValidationError as error:
        raise NoveltyError(f"In {path}, the setting {explain(error, Settings)}") from None


def load_settings(config: Path | str | None = None, **overrides: Any) -> Settings:
    """The defaults, then the file, then the overrides that are not None."""
    given = {name: value for name, value in overrides.items() if value is not None}
    try:
        return Settings.model_validate((_from_file(Path(config)) if config else {}) | given)
    except ValidationError as error:
        raise NoveltyError(f"The setting {explain(error, Settings)}") from None
