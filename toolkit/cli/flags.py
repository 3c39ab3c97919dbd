"""The command line."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from typing import NoReturn

from toolkit import __version__
from toolkit.cli.predict_flags import faults_of_predict
from toolkit.runtime.urls import origin_of

_EXAMPLES = """examples:
  reelkit --data my_clips                         train on class folders, with no config
  reelkit --data new_clips -w output/my_clips     update that model, without its old clips
  reelkit -c quickstart --validate                train from a config
  reelkit --test -w output/TSM/TSM_best.pdparams
  reelkit --predict clip.mp4 -w output/TSM/TSM_best.pdparams
"""
_MOST_RANKS = 256
_MODES = ("test", "dry_run", "check", "predict", "export", "serve", "task")
_NEEDS_WEIGHTS = ("test", "predict", "export", "serve")
_TRAINING = ("validate", "resume", "amp", "amp_level", "multigrid", "fleet", "train_dali", "max_iters")
# The modes in which a flag means something. Elsewhere it is refused, not ignored.
_APPLIES_TO = {
    **dict.fromkeys([*_TRAINING, "profiler_options"], ("train", "dry_run", "task")),
    **dict.fromkeys(["json", "topk", "window", "stride", "explain", "output"], ("predict",)),
    **dict.fromkeys(["events", "ongoing", "webhook"], ("predict",)),
    **dict.fromkeys(["port", "api_key"], ("serve",)),
    "host": ("serve", "train", "test"),
    **dict.fromkeys(["nodes", "rendezvous"], ("train", "test")),
    **dict.fromkeys(["format", "precision"], ("export", "task")),
    "budget": ("train",),
    "private": ("train", "test", "dry_run", "export", "task"),
    "classes": ("predict", "test", "export", "serve"),
    **dict.fromkeys(["false_alarms", "recall"], ("train", "dry_run", "task")),
    **dict.fromkeys(["alarm", "threshold"], ("predict", "test", "serve", "train", "dry_run", "task")),
    "data": ("train", "test", "dry_run", "check", "export", "task"),
    "group": ("train", "test", "dry_run", "check", "task"),
    "gaps": ("train", "test", "dry_run", "check", "task"),
    "nproc": ("train", "test", "dry_run", "predict", "task"),
}


class _Once(argparse.Action):
    """Stores a flag's value. Argparse's own action would keep the last of several, and drop the rest in silence."""

    def __call__(
        self, parser: argparse.ArgumentParser, flags: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        if vars(flags)[self.dest] not in (None, value):
            parser.error(f"{flag} is given more than once, and takes only one value. Run the command once for each")
        vars(flags)[self.dest] = value


class _Weights(argparse.Action):
    """A second model is the `rival` that --test compares with the first."""

    def __call__(
        self, parser: argparse.ArgumentParser, flags: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        if flags.rival is not None:
            parser.error(f"{flag} is given more than twice. --test compares two models at a time")
        vars(flags)["weights" if flags.weights is None else "rival"] = value


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(r"\w+://\S+", lambda url: origin_of(url[0]), message)  # Argparse quotes what it refuses.
        self.exit(2, f"error: {message}. See {self.prog} --help.\n")


def parse_flags(words: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    flags = parser.parse_args(words)
    given = vars(flags)
    flags.mode = next((mode for mode in _MODES if given[mode]), "train")
    for flag, modes in _APPLIES_TO.items():
        if given[flag] is not None and flags.mode not in modes:
            parser.error(f"--{flag} applies to {_spell(modes[0])}, not to {_spell(flags.mode)}")
    if flags.rival is not None and not flags.test and flags.rival != flags.weights:
        parser.error("-w is given more than once, and only --test compares two models. Run the command once for each")
    if flags.test and flags.rival is not None and (flags.classes is not None or flags.nodes or (flags.nproc or 1) > 1):
        parser.error("a comparison of two models takes neither --classes nor --nproc nor --nodes")
    if flags.mode in _NEEDS_WEIGHTS and not flags.weights and flags.classes is None:
        parser.error(f"--{flags.mode} needs weights: -w FILE, or classes as text: --classes")
    if flags.test and flags.classes is not None and not flags.data:
        parser.error("--test --classes needs the samples: --data DIR")
    if not (flags.config or flags.weights or flags.data or flags.classes is not None):
        parser.error("give a folder of clips (--data DIR) or a config (-c CONFIG)")
    if flags.budget and (flags.config or not flags.data):
        parser.error("--budget is for --data without a config, so it does not go with -c")
    for flag, needed in (("webhook", "events"), ("ongoing", "events"), ("amp_level", "amp"), ("group", "data")):
        if given[flag] and not given[needed]:
            parser.error(f"--{flag} needs --{needed}")
    if bool(flags.nodes) != bool(flags.rendezvous):
        parser.error("--nodes and --rendezvous need each other")
    if flags.host and flags.mode != "serve" and not flags.nodes:
        parser.error("--host applies to --serve and to --nodes")
    if (flags.nproc or 1) > _MOST_RANKS:
        parser.error(f"--nproc is {flags.nproc}, and the limit is {_MOST_RANKS}")
    if flags.mode == "predict" and (fault := next(faults_of_predict(flags), None)):
        parser.error(fault)
    return flags


def _spell(mode: str) -> str:
    return "training" if mode == "train" else f"--{mode}"


def _positive(kind: type) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        value: float = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return value

    return positive_number


def _node_range(text: str) -> tuple[int, int]:
    counts = [int(count) for count in text.split(":")] if re.fullmatch(r"\d{1,9}(:\d{1,9})?", text) else [0]
    if not 1 <= counts[0] <= counts[-1] <= _MOST_RANKS:
        raise argparse.ArgumentTypeError(f"{text} is not a number from 1 to {_MOST_RANKS}, or a rising range like 2:4")
    return counts[0], counts[-1]


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="reelkit",
        description="Train, test and ship video and image classifiers.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.register("action", None, _Once)
    add = parser.add_argument
    add("-c", "--config", help="a YAML file, or the name of a bundled config")
    add("-o", "--override", action="append", default=[], metavar="KEY=VALUE", help="change a config key; repeatable")
    add(
        "-w",
        "--weights",
        action=_Weights,
        metavar="FILE",
        help="a .pdparams file or URL, a run's folder, a Hugging Face model or an export; --test compares two",
    )
    parser.set_defaults(rival=None)
    add("--private", action="store_true", default=None, help="keep pictures and file names out of what is shared")
    add("--classes", metavar="TEXT,...", help="classify by these texts, with no training; NAME=TEXT names a class")
    add("--data", metavar="PATH", help="class folders, a table or annotations, in place of the config's splits")
    add("--group", metavar="PATTERN", help="a regular expression that finds each file's person or source in its name")
    add("--gaps", choices=["none", "unknown"], help="outside time ranges, nothing happens (default) or nobody looked")
    add("--nproc", type=_positive(int), metavar="N", help="run N ranks on this machine")
    add("--nodes", type=_node_range, metavar="MIN[:MAX]", help="run this command on so many machines, as one job")
    add("--rendezvous", metavar="URL", help="where the nodes find each other: file://, redis:// or etcd://")
    add("--seed", type=int, metavar="N", help="the seed of all randomness")
    add("--trust_imports", action="store_true", help="run the Python files that the weights' config names")
    add("--debug", action="store_true", help="show the traceback of an error")
    add("--version", action="version", version=f"reelkit {__version__}")
    _add_modes(
        parser.add_argument_group("mode (training, if none is given)").add_mutually_exclusive_group().add_argument
    )
    _add_training(parser.add_argument_group("training").add_argument)
    _add_thresholds(parser.add_argument_group("thresholds").add_argument)
    _add_deployment(parser.add_argument_group("predicting, exporting and serving").add_argument)
    return parser


def _add_modes(add: Callable[..., object]) -> None:
    add("--test", action="store_true", help="score the test split")
    add("--dry_run", action="store_true", help="print the config, model size, pipelines and schedule; or describe -w")
    add("--check", action="store_true", help="read every sample and report what is wrong")
    add("--predict", action="extend", nargs="+", metavar="PATH", help="classify files, folders, a URL, camera:N or -")
    add("--export", action="store_true", help="write the model for deployment")
    add("--serve", action="store_true", help="answer uploads over HTTP")
    add("--task", metavar="NAME", help="run an entry of the TASKS registry")


def _add_training(add: Callable[..., object]) -> None:
    switch = {"action": "store_true", "default": None}
    add("--budget", type=_positive(float), metavar="MINUTES", help="the time to spend with no config (default 5)")
    add("--validate", **switch, help="validate after each epoch, and keep the best weights")
    add("--resume", **switch, help="continue from the newest checkpoint, if there is one")
    add("--amp", **switch, help="use mixed precision, on a GPU or a CPU with bfloat16")
    add("--amp_level", choices=["O1", "O2"], help="how much runs in half precision (default O1)")
    add("--multigrid", **switch, help="cycle through clip shapes to train sooner")
    add("--fleet", **switch, help="use fleet's collective wrappers")
    add("--train_dali", **switch, help="load training batches with NVIDIA DALI")
    add("--max_iters", type=_positive(int), metavar="N", help="cap the batches of each epoch")
    add("-p", "--profiler_options", metavar="OPTIONS", help="profile steps, such as 'batch_range=[10,20]'")


def _add_thresholds(add: Callable[..., object]) -> None:
    add("--alarm", metavar="CLASS,...", help="the classes that matter; only these are events")
    add(
        "--false_alarms",
        metavar="RATE",
        help="train thresholds for this share of false alarms, or so many an hour: 2/h",
    )
    add("--recall", metavar="SHARE", help="train thresholds that find this share of the real cases")
    add("--threshold", metavar="P", help="use this probability in place of the stored thresholds")


def _add_deployment(add: Callable[..., object]) -> None:
    add("--json", action="store_true", default=None, help="print a JSON line for each input")
    add("--topk", type=_positive(int), metavar="K", help="classes to print (default 5)")
    add("--window", type=_positive(float), metavar="SECONDS", help="classify a long video window by window")
    add("--stride", type=_positive(float), metavar="SECONDS", help="the step between windows (default: the window)")
    add("--events", action="store_true", default=None, help="say what happens when, and when the camera is dead")
    add("--ongoing", action="store_true", default=None, help="also print and post each event the moment it begins")
    add("--webhook", metavar="URL", help="post each event and each change of the camera's state there")
    add("--explain", action="store_true", default=None, help="draw where and when the evidence lay, in --output")
    add("--output", metavar="FILE", help="also write the results as .csv, .jsonl, .vtt, .html or .mp4")
    add("--format", choices=["paddle", "onnx"], help="the export's format (default paddle, or onnx for int8)")
    add(
        "--precision", choices=["float32", "int8"], help="int8 is faster, and is checked on the run's samples or --data"
    )
    add("--host", help="the address to serve on (default 127.0.0.1), or at which other nodes reach this one")
    add("--port", type=int, help="the port to serve on (default 8000)")
    add("--api_key", metavar="KEY", help="the key that clients must send (or set REELKIT_API_KEY)")
