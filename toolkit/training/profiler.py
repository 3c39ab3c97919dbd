"""`-p`: Paddle's profiler over a range of steps."""

import io
import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Literal

import yaml
from paddle import profiler
from pydantic import NonNegativeInt, ValidationError

from toolkit.config.section import Section
from toolkit.errors import ConfigError, suggest
from toolkit.runtime import ranks
from toolkit.runtime.log import say

log = logging.getLogger(__name__)

_EXAMPLE = '-p "batch_range=[10,20]; exit_on_finished=true"'
_ORDERS = {"total": "Total", "ave": "Avg", "max": "Max", "min": "Min", "calls": "Total"}


class ProfilerOptions(Section):
    batch_range: tuple[NonNegativeInt, NonNegativeInt] = (10, 20)
    state: Literal["CPU", "GPU", "All"] = "All"
    sorted_key: Literal["total", "ave", "max", "min", "calls"] = "total"
    tracer_option: Literal["Default", "OpDetail", "AllOpDetail"] = "Default"
    profile_path: str | None = None
    timer_only: bool = False
    exit_on_finished: bool = False


def parse_options(text: str) -> ProfilerOptions:
    values = {}
    for item in filter(str.strip, text.split(";")):
        key, equals, value = map(str.strip, item.partition("="))
        if not equals:
            raise ConfigError(f"-p: '{key}' is not KEY=VALUE. For example: {_EXAMPLE}")
        if key not in ProfilerOptions.model_fields:
            raise ConfigError(f"-p: unknown option '{key}'. {suggest(key, ProfilerOptions.model_fields)}")
        try:
            values[key] = yaml.safe_load(value)
            ProfilerOptions(**values)
        except (yaml.YAMLError, ValidationError):
            raise ConfigError(f"-p: {key} cannot be '{value}'. For example: {_EXAMPLE}") from None
    options = ProfilerOptions(**values)
    if options.batch_range[0] >= options.batch_range[1]:
        raise ConfigError(f"-p: batch_range must be [first, end] with first below end. For example: {_EXAMPLE}")
    return options


class StepProfiler:
    """Steps count from the start of this run, across epochs. Only rank 0 records; without options, none does."""

    def __init__(self, options: ProfilerOptions | None, output_dir: str, device: str) -> None:
        self._options = options or ProfilerOptions()
        self._wanted = options is not None
        self._folder = self._options.profile_path or str(Path(output_dir, "profile"))
        self._on_gpu = device == "gpu" and self._options.state != "CPU"
        self._steps = 0
        self._running: profiler.Profiler | None = None

    @property
    def ends_run(self) -> bool:
        return self._options.exit_on_finished and self._steps >= self._options.batch_range[1]

    def before_step(self) -> None:
        if self._wanted and self._steps == self._options.batch_range[0] and ranks.rank() == 0:
            targets = [profiler.ProfilerTarget.CPU, *[profiler.ProfilerTarget.GPU] * self._on_gpu]
            export = None if self._options.timer_only else profiler.export_chrome_tracing(self._folder)
            self._running = profiler.Profiler(
                targets=targets, on_trace_ready=export, timer_only=self._options.timer_only
            )
            self._running.start()

    def after_step(self, samples: int) -> None:
        self._steps += 1
        if self._running:
            self._running.step(samples)
            if self._steps == self._options.batch_range[1]:
                self._summarise(self._running)
        if self._wanted and self._steps == self._options.batch_range[1]:
            ranks.meet()  # Rank 0 may take long to write its trace.

    def close(self) -> None:
        if self._running:
            self._summarise(self._running)
        elif self._wanted and self._steps <= self._options.batch_range[0] and ranks.rank() == 0:
            log.warning("-p: the run ended after %d steps, before batch_range began.", self._steps)

    def _summarise(self, running: profiler.Profiler) -> None:
        self._running = None
        log.info("%s", running.step_info(unit="samples").strip())
        running.stop()
        if not self._options.timer_only:
            order = ("GPU" if self._on_gpu else "CPU") + _ORDERS[self._options.sorted_key]
            with redirect_stdout(io.StringIO()) as tables:
                running.summary(profiler.SortedKeys[order], op_detail=self._options.tracer_option != "Default")
            say(tables.getvalue(), sys.stdout)
            log.info("The profiler's trace is in %s.", self._folder)
