"""--nodes: from the flags to the terms of the job, and on to this node's part in it."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from toolkit.config.node import Config
from toolkit.config.training_keys import ParallelKeys
from toolkit.errors import ConfigError
from toolkit.loader.splits import training_source
from toolkit.nodes.boards import PASSWORD, server_of
from toolkit.nodes.facts import facts_of
from toolkit.nodes.node import run_node
from toolkit.nodes.terms import Terms
from toolkit.runs.checkpoints import STATE, saved_files

_MUST_AGREE = (
    *("mode", "task", "validate", "resume", "amp", "amp_level", "multigrid", "fleet", "train_dali"),
    *("max_iters", "budget"),
)


def join_job(flags: Namespace, words: list[str], config: Callable[[], Config]) -> None:
    """`config` gives the config with the data of --data in it."""
    logging.disable(logging.WARNING)  # Rank 0 will say what there is to say about the data.
    try:
        terms = _terms(flags, words, config())
    finally:
        logging.disable(logging.NOTSET)
    run_node(flags.rendezvous, flags.host, terms)


def hide_password(url: str, words: list[str]) -> None:
    """Anyone on the machine can read a command line, so the program starts again with a URL that has no password."""
    server = server_of(url)
    if server and server.password and url != str(server) and words == sys.argv[1:]:
        command = [word.replace(url, str(server)) for word in sys.orig_argv[1:]]
        os.execve(sys.executable, [sys.executable, *command], os.environ | {PASSWORD: server.password})


def _terms(flags: Namespace, words: list[str], cfg: Config) -> Terms:
    (least, most), nproc, folder = flags.nodes, flags.nproc or 1, Path(cfg.output_dir)
    sources = {"test": cfg.DATASET.get("test")}
    if flags.mode != "test":
        validates = flags.validate or not flags.config
        sources = {
            "train": training_source(cfg, bool(flags.train_dali)),
            "valid": validates and cfg.DATASET.get("valid"),
        }
    facts = {f"--{name}": str(vars(flags)[name]) for name in _MUST_AGREE if vars(flags)[name]}
    facts |= {"--nodes": f"{least}:{most}", "--nproc": str(nproc)}
    resumes = flags.resume or cfg.resume_epoch
    terms = Terms(
        words=words,
        nproc=nproc,
        sizes=list(range(least, most + 1)),
        facts=facts | facts_of(cfg, {split: source for split, source in sources.items() if source}, flags.weights),
        folder=folder,
        shares_folder=least < most or bool(resumes and flags.data),  # Each rank then reads the run's config.yaml.
        timeout=ParallelKeys(**cfg.get("PARALLEL", {})).join_timeout,
    )
    if resumes and (saved := saved_files(folder, cfg.model_name, STATE)):
        terms.checkpoint = saved[-1][:2]
    if least < most and flags.mode == "train" and "LINEAR_FIT" not in cfg:
        for flag in ("multigrid", "max_iters"):
            if vars(flags)[flag]:
                raise ConfigError(
                    f"--{flag} counts batches, so a range of nodes would change its result. Give one number."
                )
        dali = flags.train_dali and cfg.get("DALI_LOADER")
        terms.keep_global_batch(cfg, (dali or cfg.DATASET).batch_size)
    return terms
