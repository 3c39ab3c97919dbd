"""Shows that gradients flow: a shrunk model learns a tiny generated set by heart."""

import numpy as np
import paddle

from toolkit.modeling.build import build_model


def assert_overfits(model_cfg, *input_shapes, samples=4, steps=40, lr=1e-2, seed=0):
    """Train on `samples` random inputs until all are right and the loss has fallen to a third. Returns the model.

    `input_shapes` has one shape for each model input, without the batch axis. Set dropout to 0 in `model_cfg`.
    """
    paddle.seed(seed)
    random = np.random.default_rng(seed)
    model = build_model(model_cfg, pretrained=False)
    inputs = [paddle.to_tensor(random.normal(size=(samples, *shape)).astype("float32")) for shape in input_shapes]
    labels = paddle.arange(samples).reshape([-1, 1]) % model.num_classes
    trainable = {name: parameter for name, parameter in model.named_parameters() if not parameter.stop_gradient}
    optimizer = paddle.optimizer.Adam(lr, parameters=list(trainable.values()))
    model.train()
    losses, reached = [], set()
    for _ in range(steps):
        result = model([*inputs, labels], mode="train")
        result["loss"].backward()
        reached |= {name for name in trainable.keys() - reached if _has_gradient(trainable[name])}
        optimizer.step()
        optimizer.clear_grad()
        losses.append(float(result["loss"]))
        if float(result["top1"]) == 1 and losses[-1] < losses[0] / 3:
            break
    else:
        raise AssertionError(f"top-1 is {float(result['top1'])} after losses of {np.round(losses, 2)}")
    first = next(iter(trainable))
    assert first in reached, f"no gradient reached {first}"
    assert len(reached) >= 0.8 * len(trainable), f"no gradient reached {sorted(trainable.keys() - reached)}"
    return model


def _has_gradient(parameter):
    return parameter.grad is not None and bool(parameter.grad.abs().max() > 0)
