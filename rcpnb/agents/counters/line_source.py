"""What a source of costs by line implements. Sources live in the helper process, on its main thread."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from rcpnb.agents.counters.capture_store import ReplayError
from rcpnb.agents.counters.counter_source import Device
from rcpnb.core.errors import RcpnbError
from rcpnb.core.model.capture import Capture

#: The name of the source for CUDA, and for OpenCL on NVIDIA.
NVIDIA_SAMPLES = "nvidia-pc"


@dataclass
class KernelCosts:
    """One launch of one kernel, in plain JSON values."""

    #: Rows of ``kernel_instructions``: any of ``address``, ``text``, ``file``, ``line``, ``site_file``, ``site_line``,
    #: ``samples`` and ``instructions``, and further counts under names of the source's choice.
    instructions: list[dict[str, Any]]
    #: The text of the files that they name.
    sources: dict[str, str] = field(default_factory=dict)
    #: What is missing, and how to get it.
    note: str = ""


def line_columns(places: Sequence[tuple[str, int]]) -> dict[str, Any]:
    """From an instruction's own file and line, followed by those of the calls that it is inlined at."""
    columns = dict(zip(("file", "line"), places[0], strict=True)) if places else {}
    return columns | dict(zip(("site_file", "site_line"), places[-1], strict=True)) if places[1:] else columns


@dataclass
class LineResult:
    """What the helper reports of one launch."""

    tid: int
    call_start_ns: int
    costs: list[dict[str, Any]] = field(default_factory=list)
    #: Why a source gave none.
    reasons: list[str] = field(default_factory=list)

    def add(self, source: str, costs: KernelCosts, *, simulated: bool = False) -> None:
        self.costs.append(vars(costs) | {"source": source, "simulated": simulated})

    @contextmanager
    def storing_failure(self) -> Iterator[None]:
        """A source that fails costs its own values only."""
        try:
            yield
        except ReplayError as obstacle:
            self.reasons.append(f"That needs a copy of the launch, but {obstacle}.")
        except RcpnbError as error:
            self.reasons.append(str(error))
        except ConnectionError:
            raise
        except Exception as error:
            traceback.print_exc()
            self.reasons.append(f"Measuring failed: {error!r}. Please report this.")


class LineSource(ABC):
    """Runs a copy of an OpenCL dispatch by itself."""

    name: ClassVar[str]
    simulated: ClassVar[bool] = False
    #: The longest that ``measure`` may take. After that the program goes on unmeasured.
    timeout_s: float = 60.0

    @classmethod
    @abstractmethod
    def for_device(cls, device: Device) -> Self | None:
        """None if it does not serve that kind of device."""

    @abstractmethod
    def measure(self, capture: Capture) -> KernelCosts:
        """Raises SourceError with the reason if it cannot. The capture is read-only, and valid during this call."""

    def close(self) -> None:  # noqa: B027
        """Gives back what it holds."""
