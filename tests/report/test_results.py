import csv
import json

from toolkit.cli.results import of_test
from toolkit.report.results import write_results

from support.evaluated import made_up_evaluation
from support.reports import dataset_of

NAMES = ["=1+1", "+cmd", " @sum", "-2", "\tx", 'say "a,b"\nnow', "跳跃\x1b[2J"]


def test_names_and_paths_are_never_formulas_and_otherwise_unchanged(tmp_path):
    dataset = dataset_of(NAMES, len(NAMES), path="{name}.mp4")
    write_results(tmp_path, dataset, made_up_evaluation(NAMES, len(NAMES), accuracy=1))
    with (tmp_path / "predictions.csv").open(encoding="utf-8", newline="") as file:
        rows = [row[:3] for row in csv.reader(file)][1:]
    cells = [*(f"'{name}" for name in NAMES[:5]), *NAMES[5:]]
    assert rows == [[f"{cell}.mp4", cell, cell] for cell in cells]
    assert list(json.loads((tmp_path / "metrics.json").read_text(encoding="utf-8"))["per_class"]) == NAMES


def test_samples_of_one_file_are_told_apart_by_their_times(tmp_path):
    dataset = dataset_of("ab", 2, path="long.mp4")
    dataset.samples.reader.ranges = [(0, 1.5), (4, 6)]
    write_results(tmp_path, dataset, made_up_evaluation("ab", 2))
    rows = csv.DictReader((tmp_path / "predictions.csv").read_text(encoding="utf-8").splitlines())
    assert [(row["start"], row["end"]) for row in rows] == [("0", "1.5"), ("4", "6")]


def test_names_cannot_steer_the_terminal_or_add_lines():
    text = "\n".join(of_test(made_up_evaluation(NAMES, 14).metrics | {"cautions": []}))
    assert "\x1b" not in text and "跳跃" in text
    assert len(text.splitlines()) == 1 + len(NAMES) + 2


def test_the_table_of_many_classes_shows_only_the_weakest():
    evaluation = made_up_evaluation([f"c{index}" for index in range(400)], 4000)
    lines = of_test(evaluation.metrics | {"cautions": []})
    per_class = evaluation.metrics["per_class"]
    assert len(lines) < 30
    assert per_class[lines[1].split()[0]]["recall"] == min(row["recall"] for row in per_class.values())
