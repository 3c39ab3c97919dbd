import errno
import io
import shutil

import pytest
from PIL import Image

from toolkit.errors import DataError
from toolkit.loader.batch import Failure
from toolkit.report import plots
from toolkit.report.of_run import write_training_report
from toolkit.report.of_test import write_test_report
from toolkit.report.strips import Gallery

from support.evaluated import made_up_evaluation
from support.reports import Page, dataset_of, evaluation_from, findings_of, page_of_test, write_history
from support.saved_runs import run_config

HOSTILE = ["<script>alert(1)</script>", r"$\nosuch{$", "跳跃", '"><img src=x>', "a\x00\uffffb"]


def test_the_training_report_has_every_part_and_needs_no_other_file(tmp_path):
    write_history(tmp_path, 3, val_top1=0.5, val_loss=None)
    dataset, evaluation = dataset_of(["a", "b"], 40), made_up_evaluation(["a", "b"], 40)
    write_training_report(run_config(tmp_path, seed=0), dataset, evaluation, dataset)
    page = Page(tmp_path / "report.html")
    charts = ["Loss by epoch", "Top-1 accuracy by epoch", "Learning rate by epoch"]
    assert list(page.pictures("svg+xml")) == charts
    for words in ("95% interval", "0:02:00", "after augmentation", "What to do next", "Precision", "taken for"):
        assert words in page.text
    assert all(image["src"].startswith("data:") for image in page.images)
    assert not page.tags & {"script", "link", "iframe"}


def test_one_epoch_of_images_without_validation(tmp_path, caplog):
    write_history(tmp_path, 1)
    write_training_report(run_config(tmp_path, seed=0), dataset_of(["a", "b"], 3, frames=1))
    page = Page(tmp_path / "report.html")
    assert (len(page.pictures("svg+xml")), len(page.pictures("jpeg"))) == (0, 3)
    assert "--validate" in page.text and not caplog.records


def test_the_mistakes_shown_are_the_surest_with_their_own_frames(tmp_path):
    dataset, evaluation = dataset_of(["a", "b"], 200), made_up_evaluation(["a", "b"], 200)
    write_test_report(run_config(tmp_path), dataset, evaluation)
    shown, expected = (
        Page(tmp_path / "test" / "report.html").pictures("jpeg"),
        evaluation.predictions.confident_mistakes(12),
    )
    assert list(shown) == [dataset.path(index) for index in expected]
    greys = [Image.open(io.BytesIO(jpeg)).getpixel((50, 50))[0] for jpeg in shown.values()]
    assert greys == pytest.approx(expected, abs=1)


@pytest.mark.filterwarnings("error")
def test_names_and_paths_stay_text(tmp_path):
    evaluation = made_up_evaluation(HOSTILE, 50, failures=[Failure(0, "<iframe>.mp4", "<b>empty")])
    write_test_report(run_config(tmp_path, model_name="<link>"), dataset_of(HOSTILE, 50), evaluation)
    page = Page(tmp_path / "test" / "report.html")
    assert not page.tags & {"script", "link", "iframe"}
    assert all(image["src"].startswith("data:") for image in page.images)
    assert all(name in page.text for name in [*HOSTILE[:4], "<iframe>.mp4"])


@pytest.mark.parametrize(("folder", "shown"), [(".", True), ("elsewhere", False)])
def test_a_test_shows_the_curves_only_of_its_own_weights(tmp_path, folder, shown):
    (tmp_path / "metrics.jsonl").write_text('{"epoch": 1, "train_loss": 2}\n{"epoch": 2, "train_loss": 1}\n')
    weights = str(tmp_path / folder / "net_best.pdparams")
    write_test_report(run_config(tmp_path), dataset_of(["a", "b"], 4), made_up_evaluation(["a", "b"], 4), weights)
    assert ("Progress" in Page(tmp_path / "test" / "report.html").text) == shown


def test_1000_classes_are_all_listed_with_the_ids_that_the_overview_uses(tmp_path):
    names = [f"class {index}" for index in range(1000)]
    page = page_of_test(tmp_path, evaluation_from({(id, id): 2 for id in range(1000)} | {(700, 41): 3}, names))
    assert list(page.pictures("svg+xml")) == ["Confusion matrix of all 1000 classes"]
    assert all(f"{id}\n{name}\n" in page.section("Classes") for id, name in enumerate(names))
    assert "Show the other 988 of these 1,000" in page.section("Classes")
    assert "The 2 most confused classes\n" in page.section("Confusion matrix")
    assert (tmp_path / "test" / "report.html").stat().st_size < 1_000_000


def test_confusions_count_both_directions(tmp_path):
    page = page_of_test(tmp_path, evaluation_from({(0, 1): 5, (2, 3): 4, (3, 2): 3, (3, 3): 1}, "abcd"))
    assert "Both ways\n2\nc\n4 of 4\n3\nd\n3 of 4\n7\n0\na\n5 of 5\n" in page.section("Confusion matrix")


def test_long_names_stay_whole_in_the_matrix(tmp_path):
    names = [f"a long shared beginning, {middle}, and a long shared ending" for middle in ("left", "right")]
    matrix = page_of_test(tmp_path, evaluation_from({(0, 0): 5, (1, 1): 5}, names)).section("Confusion matrix")
    assert all(name in matrix for name in names)


def test_a_samples_name_keeps_all_that_tells_it_apart():
    dataset = dataset_of("ab", 20, path="/data/set/{name}/day{index}/cam1/clip0.mp4")
    assert (Gallery(dataset).folder, Gallery(dataset).name(3)) == ("/data/set/", "b/day3/cam1/clip0.mp4")
    dataset.samples.reader.ranges = [(index, index + 0.5) for index in range(20)]
    assert Gallery(dataset).name(3).endswith("clip0.mp4, 3 to 3.5 s")


@pytest.mark.parametrize(("seconds", "frames"), [(60, 6), (0, 1)])
def test_a_gallery_that_is_out_of_time_reads_one_frame_of_each_sample(tmp_path, seconds, frames):
    (path := tmp_path / "strips.html").write_text(Gallery(dataset_of("ab", 2), seconds).strips({0: "a"}))
    width, height = Image.open(io.BytesIO(*Page(path).pictures("jpeg").values())).size
    assert round(width / height) == frames


def test_a_class_without_samples_and_unreadable_training_files_are_named(tmp_path):
    evaluation, dataset = evaluation_from({(0, 0): 9, (2, 2): 9}, "abc"), dataset_of("abc", 18)
    unreadable = [Failure(4, "b/broken.mp4", "it is empty")]
    write_training_report(run_config(tmp_path, seed=0), dataset, evaluation, dataset, unreadable=unreadable)
    page = Page(tmp_path / "report.html")
    assert "b\nnot scored" in page.section("Classes") and "in 2 of the 3 classes" in page.text
    assert "b/broken.mp4\nit is empty" in page.section("Unreadable training samples")


@pytest.mark.parametrize(
    ("tested", "role"),
    [
        ({"format": "MotionDataset", "root": "discs", "subset": "val", "samples": 9, "seed": 1}, "validation set"),
        ({"format": "FolderDataset", "root": "./discs/val/", "images": False}, "validation set"),
        ({"format": "FolderDataset", "root": "discs/train"}, "training set"),
        ({"format": "FolderDataset", "root": "discs/train", "part": "held_out"}, None),
        ({"format": "FolderDataset", "root": "discs/test"}, None),
    ],
)
def test_a_test_names_its_data_and_says_if_the_model_has_met_it(tmp_path, tested, role):
    discs = {"format": "MotionDataset", "root": "discs", "samples": 9}
    trained_on = {"train": discs | {"subset": "train"}, "valid": discs | {"subset": "val"}}
    cfg = run_config(tmp_path, DATASET={"test": tested, "valid": tested})
    write_test_report(cfg, dataset_of("ab", 8), made_up_evaluation("ab", 8), "net.pdparams", trained_on)
    text = Page(tmp_path / "test" / "report.html").text
    assert "was tested on clips/" + (f", which is the model's {role}." if role else ".") in text
    assert ("Test on new data" in text, "too good" in text) == (bool(role), role == "training set")


def test_a_fit_shows_its_three_figures_its_descriptors_its_groups_and_its_suspects(tmp_path, caplog):
    write_history(tmp_path, 1, train_top1=1.0)
    train = dataset_of("ab", 40, stages=None, groups=[f"p{index // 10}" for index in range(40)])
    valid, evaluation = dataset_of("ab", 8, stages=None, groups="vvvvwwww"), evaluation_from({(0, 0): 7, (1, 0): 1})
    findings = findings_of(evaluation_from({(0, 0): 14, (1, 0): 6}).predictions, judged=list(range(20, 40)))
    write_training_report(run_config(tmp_path, seed=0), train, evaluation, valid, findings=findings)
    page = Page(tmp_path / "report.html")
    assert page.text.index("misses most of the class 'b'") < page.text.index("Validation top-1\n87.5%")
    assert "Estimate for new groups\n70.0%\n95% interval 60.0% to 80.0%" in page.text
    assert "Training top-1\n100.0%" in page.text
    assert "edges\nOutlines and how they move\n100.0%\n65.0%" in page.section("What the model uses")
    groups = "p3 training 40.0% 10 w validation 75.0% 4 p2 training 100.0% 10 v validation 100.0% 4"
    assert groups in " ".join(page.section("Groups").split())
    assert "b\n taken for \na\n at 90.0%\nb/33.mp4" in page.section("Training samples that may be mislabelled")
    assert Image.open(io.BytesIO(page.pictures("jpeg")["clips/b/33.mp4"])).getpixel((9, 9))[0] == 33
    assert "own frames" in page.section("Some training samples") and "augmentation" not in page.text
    assert not caplog.records


def test_a_fit_without_validation_is_judged_by_its_cross_validation(tmp_path):
    findings = findings_of(evaluation_from({(0, 0): 30, (1, 0): 10}).predictions)
    write_training_report(run_config(tmp_path, seed=0), dataset_of("ab", 40, stages=None), findings=findings)
    page = Page(tmp_path / "report.html")
    assert "no better than always guessing" in page.text and "In cross-validation" in page.section("Classes")


def test_motion_sheets_are_explained_and_not_called_augmented(tmp_path):
    sheets = {"sample": {"name": "MomentSampler", "num_seg": 2}, "transform": [{"MotionSheets": {"moments": 2}}]}
    dataset = dataset_of("ab", 2, stages=sheets)
    dataset.test_mode = True
    write_training_report(run_config(tmp_path, seed=0), dataset)
    text = Page(tmp_path / "report.html").section("What the model sees")
    assert "four tiles" in text and "augmentation" not in text


def test_a_failure_costs_only_its_own_part(tmp_path, monkeypatch, caplog):
    def lost(index):
        raise DataError("gone")

    monkeypatch.setattr(plots, "curve", lambda *_, **__: 1 / 0)
    write_history(tmp_path, 3)
    dataset = dataset_of(["a", "b"], 20)
    dataset.samples.reader.load = lost
    write_training_report(run_config(tmp_path, seed=0), dataset, made_up_evaluation(["a", "b"], 20), dataset)
    text = Page(tmp_path / "report.html").text
    assert "could not be drawn" in text and "Precision" in text and "ZeroDivisionError" in caplog.text
    assert "It cannot be read" in text


def test_a_full_disk_leaves_no_earlier_models_page(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    arguments = run_config(tmp_path), dataset_of(["a", "b"], 4), made_up_evaluation(["a", "b"], 4)
    write_test_report(*arguments)
    monkeypatch.setattr("toolkit.report.page.atomic_write", full)
    with pytest.raises(OSError, match="No space"):
        write_test_report(*arguments)
    assert not (tmp_path / "test" / "report.html").exists()


def test_a_training_report_that_cannot_be_written_is_only_a_warning(tmp_path, caplog):
    (tmp_path / "report.html").mkdir()
    write_training_report(run_config(tmp_path, seed=0), dataset_of("ab", 2))
    assert "Could not write" in caplog.text


@pytest.mark.browser
def test_a_browser_draws_every_picture_and_nothing_overflows(tmp_path):
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    write_history(tmp_path, 5, val_top1=0.5)
    dataset = dataset_of(HOSTILE, 50)
    write_training_report(run_config(tmp_path, seed=0), dataset, made_up_evaluation(HOSTILE, 50), dataset)
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 390, "height": 800})
        page.goto((tmp_path / "report.html").as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 10 and all(widths)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate("document.querySelector('.bars td').offsetWidth") > 140
