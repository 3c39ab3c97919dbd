import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

from toolkit import ConfigError, build_model, load_weights
from toolkit.modeling.weights.files import write_weights
from toolkit.modeling.weights.load import state_arrays

from support.overfit import assert_overfits
from support.resnets import noise, resnet_config, scores, tiny_resnet

LABELS = paddle.to_tensor([[0], [2]])


def member(**options):
    return {key: value for key, value in resnet_config(**options).items() if key != "framework"}


def term(name, *pair):
    return {"name": f"Distillation{name}Loss", "model_name_pairs": list(pair)}


def config(**changes):
    student, teacher = term("CE", "Student", "GroundTruth"), term("CE", "Teacher", "GroundTruth")
    return {
        "framework": "RecognizerDistillation",
        "models": [{"Teacher": member(width=12)}, {"Student": member()}],
        "loss": {"Train": [student, teacher, term("DML", "Student", "Teacher")], "Val": [student]},
    } | changes


def test_training_sums_the_losses_and_evaluation_is_the_students():
    model, x = build_model(config()), noise(2, 4, 3, 16, 16)
    student, teacher = (paddle.to_tensor(scores(part, x)) for part in (model.Student, model.Teacher))
    np.testing.assert_array_equal(scores(model, x), student.numpy())
    own, teachers = (float(F.cross_entropy(logits, LABELS)) for logits in (student, teacher))
    both_ways = (student, teacher), (teacher, student)
    mutual = np.mean([float(F.kl_div(F.log_softmax(a), F.softmax(b), "batchmean")) for a, b in both_ways])
    assert float(model([x, LABELS], mode="train")["loss"]) == pytest.approx(own + teachers + mutual, rel=1e-4)
    assert float(model([x, LABELS], mode="valid")["loss"]) == pytest.approx(own, rel=1e-4)
    assert float(model([x, paddle.full([2, 1], -1, "int64")], mode="train")["loss"]) == 0


def test_overfits():
    assert_overfits(config(), (4, 3, 16, 16))


def test_a_frozen_teacher_does_not_change():
    model = build_model(config(freeze_params_list=[True, False]))
    before = state_arrays(model)
    model([noise(2, 4, 3, 16, 16), LABELS], mode="train")["loss"].backward()
    paddle.optimizer.SGD(0.1, model.parameters()).step()
    for name, value in state_arrays(model).items():
        assert np.array_equal(value, before[name]) == name.startswith("Teacher."), name


def test_the_student_loads_into_a_plain_recognizer(tmp_path):
    model, x, path = build_model(config()), noise(1, 4, 3, 16, 16), tmp_path / "both.pdparams"
    assert model.classifier_names()[-2:] == ["Student.1.fc.weight", "Student.1.fc.bias"]
    write_weights(path, state_arrays(model), None)
    load_weights(plain := tiny_resnet(seed=5), path)
    np.testing.assert_array_equal(scores(plain, x), scores(model, x))
    again = build_model(config(models=[{"Teacher": member()}, {"Student": member(pretrained=str(path))}]))
    np.testing.assert_equal(state_arrays(again.student.backbone), state_arrays(plain.backbone))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": [{"Teacher": member()}]}, "one of them Student"),
        ({"models": [{"Teacher": member(classes=4)}, {"Student": member()}]}, "same number of classes"),
        ({"models": [{"Student": {"backbone": {}}}]}, "backbone and head"),
        ({"freeze_params_list": [True]}, "one for each"),
        ({"loss": {"Train": [term("DML", "Student", "Techer")]}}, "Did you mean 'Teacher'"),
        ({"loss": {"Train": [term("DML", "Student", "GroundTruth")]}}, "two models"),
        ({"loss": {"Train": [term("CE", "Student", "Teacher")]}}, "with GroundTruth"),
        ({"loss": {"Train": [{"name": "DistillationCELoss"}]}}, "needs model_name_pairs"),
        ({"loss": {"Val": []}}, "at least one loss"),
    ],
)
def test_refuses_a_wrong_config(changes, message):
    with pytest.raises(ConfigError, match=message):
        build_model(config(**changes))
