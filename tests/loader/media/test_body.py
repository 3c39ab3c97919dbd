import numpy as np
import pytest

from toolkit.loader.media.body import Body, found_joints
from toolkit.loader.media.stick_figures import StickFigures

from support.poses import ACTIONS, BONES, acted

SEQUENCES = [acted(action, seed)[None] for action in ACTIONS for seed in range(3)]
FORMS = {
    "y up": lambda joints: joints,
    "z up in mm": lambda joints: joints[..., [0, 2, 1]] * 1000,
    "pixels": lambda joints: joints[..., :2] * (100, -100) + 300,
    "2D with y up": lambda joints: joints[..., :2],
    "scores": lambda joints: joints * (100, -100, 0) + (300, 300, 0.9),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_figure_is_drawn_upright_with_its_bones_in_any_units(form):
    sequences = list(map(FORMS[form], SEQUENCES))
    body = Body(sequences)
    assert {tuple(sorted(bone)) for bone in body.bones} == BONES
    drawn, plain = StickFigures(sequences[-1], body, 96), StickFigures(SEQUENCES[-1], Body(SEQUENCES), 96)
    assert np.abs(drawn.draw(5).astype(int) - plain.draw(5)).mean() < 0.1
    rows, columns = np.nonzero((drawn.draw(0) < 200).any(axis=2))
    top, bottom = (np.ptp(columns[np.abs(rows - end) < 5]) for end in (rows.min(), rows.max()))
    assert top < 10 < bottom  # One head, and two feet.


def test_zeros_and_a_confidence_of_zero_are_missing_but_the_joint_at_the_origin_is_not():
    scored = FORMS["scores"](SEQUENCES[0])
    scored[0, 1, 2, :2], scored[0, 2, 3, 2], scored[0, 3, 4, 0] = 0, 0, np.nan
    assert np.argwhere(np.isnan(found_joints(scored, 2)[0, ..., 1])).tolist() == [[1, 2], [2, 3], [3, 4]]
    unseen = SEQUENCES[0] * (np.arange(11) > 0)[:, None]
    assert np.isnan(found_joints(unseen, 3)[:, :, 0]).all()
    assert not np.isnan(found_joints(SEQUENCES[0] - SEQUENCES[0][:, :, :1], 3)).any()
