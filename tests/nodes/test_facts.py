import shutil
from unittest.mock import Mock

import pytest

from toolkit import get_config
from toolkit.cli import main
from toolkit.nodes.boards import PASSWORD, server_of
from toolkit.nodes.facts import differences, facts_of

from support.tiny import write_clip, write_config
from support.training import free_port


def facts(config, *overrides):
    cfg = get_config(config, list(overrides))
    return facts_of(cfg, {"train": cfg.DATASET.train}, None)


def test_nodes_may_differ_in_places_but_not_in_settings_or_samples(tmp_path):
    here, there = (write_config(tmp_path / name, train=3, valid=1) for name in ("here", "there"))
    assert differences(facts(here), facts(there, "DATASET.num_workers=3")) == ""
    assert differences(facts(here), facts(there, "OPTIMIZER.momentum=0.5")) == "the config's OPTIMIZER.momentum"
    assert differences(facts(here), facts(there, "seed=5")) == "the config's seed"
    assert differences(facts(here), facts(there, "DATASET.train.seed=5")) == "the config's DATASET.train"
    write_clip(clip := tmp_path / "there/data/train/blue/0.mp4", 0, seed=99)
    assert differences(facts(here), facts(there)) == "the train data"
    shutil.copy(tmp_path / "here/data/train/blue/0.mp4", clip)
    (listed := tmp_path / "there/data/train.list").write_text(listed.read_text().replace(" 2\n", " 1\n"))
    assert differences(facts(here), facts(there)) == "the train data"


def test_a_runs_folder_stands_for_its_best_weights_alone(tmp_path):
    cfg, run = get_config(write_config(tmp_path, train=3, valid=1)), tmp_path / "run"
    run.mkdir()
    (run / "config.yaml").write_text("model_name: tiny")
    (best := run / "tiny_best.pdparams").write_bytes(b"weights")
    first = facts_of(cfg, {}, run)
    for name in (".node-1234", "report.html"):  # The node that came first has left its marker there.
        (run / name).touch()
    assert facts_of(cfg, {}, run) == first == facts_of(cfg, {}, best)
    best.write_bytes(b"other weights")
    assert differences(first, facts_of(cfg, {}, run)) == "the weights of -w"


def test_a_password_leaves_the_command_line_before_the_config_is_read(monkeypatch):
    words = ["-c", "absent.yaml", "--nodes", "2", "--rendezvous", "redis://:hunter2@127.0.0.1"]
    monkeypatch.setattr("sys.argv", ["reelkit", *words])
    monkeypatch.setattr("sys.orig_argv", ["python", "reelkit", *words])
    monkeypatch.setattr("os.execve", execve := Mock(side_effect=SystemExit))
    with pytest.raises(SystemExit):
        main(words)
    _, command, environment = execve.call_args.args
    assert (command[-1], environment[PASSWORD]) == ("redis://127.0.0.1:6379", "hunter2")


def test_a_password_is_read_however_it_is_escaped_and_never_shown():
    server = server_of("redis://me:a/b@c#d%21@127.0.0.1/3/job")
    assert (server.password, str(server)) == ("a/b@c#d!", "redis://me@127.0.0.1:6379/3/job")
    assert "a/b" not in repr(server)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nodes 2", "need each other"),
        ("--nodes 3:2 --rendezvous file://board", "rising range"),
        ("--host 127.0.0.1", "applies to --serve and to --nodes"),
        ("--nodes 2 --rendezvous zookeeper://:hunter2@127.0.0.1", "takes file:///FOLDER"),
        ("--nodes 2 --rendezvous redis://hunter2@127.0.0.1:{port}", "a user's name but no password"),
        ("--nodes 2 --rendevous redis://:hunter2@127.0.0.1:{port}", "--rendevous"),
        ("--nodes 2 --rendezvous etcd://:hunter2@127.0.0.1:{port}", "cannot be used"),
        ("--nodes 1:2 --rendezvous file://board --multigrid", "--multigrid counts batches"),
        ("--nodes 2:3 --rendezvous file://board", "global_batch_size=24"),
    ],
)
def test_what_cannot_work_is_refused_at_once(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        raise SystemExit(main(["-c", str(write_config(tmp_path, 3, 1)), *flags.format(port=free_port()).split()]))
    assert message in (said := capsys.readouterr().err) and "hunter2" not in said
