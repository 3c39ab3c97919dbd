import signal

import pytest

from toolkit import ConfigError
from toolkit.errors import Stopped
from toolkit.modeling.weights.files import read_metadata

from support.tiny import read_metrics
from support.training import FAULTY, SMOOTH, difference, train

ADAM = "OPTIMIZER={name: AdamW, learning_rate: {name: CustomWarmupCosineDecay, cosine_base_lr: 0.02, warmup_epochs: 1}}"
ACCUMULATE = ["DATASET.batch_size=2", "GRADIENT_ACCUMULATION.global_batch_size=8"]
MULTIGRID = ["epochs=4", "DATASET.batch_size=1", "MULTIGRID.bn_base_size=2"]


@pytest.fixture
def interrupt(config, monkeypatch):
    def run(folder, fault, *overrides, **flags):
        with monkeypatch.context() as patch, pytest.raises(Stopped, match="--resume"):
            patch.setenv("FAULT", fault)
            train(config, folder, *FAULTY, *overrides, **flags)

    return run


def history(folder):
    keys = ("epoch", "lr", "train_loss", "train_top1", "val_loss")
    return [[row.get(key) for key in keys] for row in read_metrics(folder)]


@pytest.mark.parametrize(
    ("fault", "overrides", "flags"),
    [
        ("SIGINT 0 5", [], {}),
        ("SIGTERM 0 3", [ADAM, "EMA.decay=0.9", "MIX={name: Cutmix}", "DATASET.num_workers=2"], {}),
        ("SIGTERM 0 7", [*ACCUMULATE, "PRECISEBN.preciseBN_interval=2"], {}),
        ("SIGTERM 0 2", MULTIGRID, {"multigrid": True}),
        ("SIGTERM_in_validation 0 1", [], {}),
    ],
)
def test_a_resumed_run_ends_with_identical_weights(config, tmp_path, interrupt, fault, overrides, flags):
    flags = {"validate": True, **flags}
    train(config, tmp_path / "whole", *FAULTY, *overrides, **flags)
    interrupt(tmp_path / "broken", fault, *overrides, **flags)
    assert list((tmp_path / "broken").glob("*_step_*.pdstate"))
    train(config, tmp_path / "broken", *FAULTY, *overrides, resume=True, **flags)
    assert difference(tmp_path / "whole", tmp_path / "broken") == 0
    assert history(tmp_path / "whole") == history(tmp_path / "broken")


def test_a_signal_does_not_wait_for_validation_to_end(tmp_path, interrupt):
    interrupt(tmp_path, "SIGTERM_in_validation 0 1", validate=True)
    assert [path.name for path in tmp_path.glob("tiny_*")] == ["tiny_epoch_00000_step_0000003.pdstate"]


def test_resume_epoch_does_the_later_epochs_again(config, tmp_path):
    train(config, tmp_path / "whole", "epochs=3")
    train(config, tmp_path / "again", "epochs=3")
    train(config, tmp_path / "again", "epochs=3", "resume_epoch=1", "MODEL.backbone.pretrained=gone.pdparams")
    assert difference(tmp_path / "whole", tmp_path / "again") == 0
    assert history(tmp_path / "whole") == history(tmp_path / "again")


def test_resume_starts_afresh_without_a_whole_checkpoint(config, tmp_path):
    train(config, tmp_path / "source")
    weights = tmp_path / "source" / "tiny_best.pdparams"
    train(config, tmp_path / "empty", resume=True, weights=weights)
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged" / "tiny_epoch_00001.pdstate").write_bytes(b"")
    train(config, tmp_path / "damaged", resume=True, weights=weights)
    assert difference(tmp_path / "empty", tmp_path / "damaged") == 0
    assert difference(tmp_path / "empty", tmp_path / "source") > 0


def test_a_worse_epoch_after_resuming_does_not_replace_the_best(config, tmp_path, reports):
    train(config, tmp_path, validate=True)
    train(config, tmp_path, "epochs=3", "OPTIMIZER.learning_rate=1000", validate=True, resume=True)
    scores = [row["val_top1"] for row in read_metrics(tmp_path)]
    assert scores[2] < scores[1] == 1
    assert read_metadata(tmp_path / "tiny_best.pdparams")["epoch"] == 2
    assert reports[-1][1].top1 == 1


def test_an_epoch_goes_on_where_smaller_batches_make_the_same_updates(config, tmp_path, interrupt, caplog):
    interrupt(tmp_path / "broken", "SIGINT 0 2", *SMOOTH)
    halves = ["DATASET.batch_size=2", "GRADIENT_ACCUMULATION.global_batch_size=4"]
    train(config, tmp_path / "broken", *FAULTY, *SMOOTH, *halves, resume=True)
    train(config, tmp_path / "whole", *SMOOTH)
    assert "after 0 epoch(s) and 4 step(s)" in caplog.text
    assert difference(tmp_path / "whole", tmp_path / "broken") < 1e-5


def test_another_batch_size_starts_the_epoch_again(config, tmp_path, interrupt, caplog):
    interrupt(tmp_path, "SIGINT 0 2")
    train(config, tmp_path, *FAULTY, "DATASET.batch_size=6", resume=True)
    first = read_metrics(tmp_path)[0]
    assert "epoch 1 starts again" in caplog.text
    assert round(first["samples_per_second"] * first["seconds"]) == 12


def test_resuming_refuses_a_change_of_plan(config, tmp_path):
    train(config, tmp_path)
    with pytest.raises(ConfigError, match="started without --multigrid"):
        train(config, tmp_path, resume=True, multigrid=True)


def test_signal_handlers_are_restored(config, tmp_path, interrupt):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    train(config, tmp_path / "finished")
    interrupt(tmp_path / "stopped", "SIGINT 0 1")
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before
