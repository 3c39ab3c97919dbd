"""Skeleton sequences of a stick figure that raises an arm, kicks or jumps."""

import numpy as np

ACTIONS = ("jump", "kick", "wave")
# The hips, neck and head, then each arm and each leg. y points up.
STANDING = np.array(
    [
        *[(0, 1, 0), (0, 1.5, 0), (0, 1.7, 0.05)],
        *[(side * x, y, z) for side in (1, -1) for x, y, z in ((0.3, 1.3, 0), (0.45, 1.1, 0.1))],
        *[(side * x, y, 0) for side in (1, -1) for x, y in ((0.25, 0.5), (0.4, 0))],
    ]
)
BONES = {(0, 1), (1, 2), (1, 3), (3, 4), (1, 5), (5, 6), (0, 7), (7, 8), (0, 9), (9, 10)}


def acted(action, seed):
    """`[frames, 11, 3]`, in metres, about 3 m from the camera."""
    rng = np.random.default_rng([ACTIONS.index(action), seed])
    swing = np.sin(np.linspace(0, np.pi, rng.integers(12, 40))) * rng.uniform(0.8, 1.2)
    joints = np.tile(STANDING, (len(swing), 1, 1))
    if action == "jump":
        joints[..., 1] += 0.4 * swing[:, None]
    else:
        pivot, limb = (0, [7, 8]) if action == "kick" else (1, [3, 4])
        x, y, _ = (STANDING[limb] - STANDING[pivot]).T
        turned = (x + 1j * y) * np.exp(1j * swing)[:, None]
        joints[:, limb, :2] = STANDING[pivot, :2] + np.stack([turned.real, turned.imag], axis=2)
    joints = joints * rng.uniform(0.9, 1.1) + rng.normal(0, 0.005, joints.shape)
    return (joints + rng.normal((0, 0, 3), 0.3)).astype(np.float32)


def write_actions(folder, train=6, valid=2, change=lambda joints, seed: joints):
    for split, seeds in (("train", range(train)), ("val", range(100, 100 + valid))):
        for action in ACTIONS:
            (folder / split / action).mkdir(parents=True)
            for seed in seeds:
                np.save(folder / split / action / f"{seed}.npy", change(acted(action, seed), seed))
    return folder
