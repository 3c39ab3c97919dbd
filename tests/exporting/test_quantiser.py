"""Quantising, on small graphs that are written by hand."""

import numpy as np
import pytest

from toolkit.errors import JobError
from toolkit.inference.engine import Engine, GraphNetwork
from toolkit.inference.runners import onnx_runner
from toolkit.loader.pipeline.inputs import Pixels
from toolkit.target import Target

onnx = pytest.importorskip("onnx")
quantiser = pytest.importorskip("toolkit.exporting.int8.quantiser")
search = pytest.importorskip("toolkit.exporting.int8.search")

WIDTH, TOKENS = 32, 6
OUTLIER = np.r_[300, np.ones(WIDTH - 1)]


def write_graph(path, first_token_factor=1.0, margin=50.0):
    """Three linear layers on tokens, and a classifier. One channel of the first one's input dwarfs the rest."""
    rng, node = np.random.default_rng(0), onnx.helper.make_node
    square = rng.normal(0, WIDTH**-0.5, (3, WIDTH, WIDTH))
    spike = np.r_[first_token_factor, np.ones(TOKENS - 1)][:, None]
    constants = {"w0": square[0] / OUTLIER[:, None], "w1": square[1], "w2": square[2], "up": spike, "down": 1 / spike}
    constants |= {"bias": rng.normal(0, 0.1, WIDTH), "factor": rng.uniform(0.5, 2, WIDTH), "ahead": [margin, 0, 0]}
    constants |= {"head": rng.normal(size=(WIDTH, 1)) + rng.normal(0, 1e-2, (WIDTH, 3))}
    steps = [("Mul", "up"), ("MatMul", "w1"), ("Mul", "down"), ("MatMul", "w2"), ("Add", "bias"), ("Mul", "factor")]
    nodes = [
        node("ReduceMean", ["clips"], ["tokens"], axes=[1], keepdims=0),
        node("MatMul", ["tokens", "w0"], ["0"], "w0"),
    ]
    nodes += [node(op, [f"{at}", name], [f"{at + 1}"], name) for at, (op, name) in enumerate(steps)]
    nodes += [
        node("ReduceMean", [f"{len(steps)}"], ["features"], axes=[1], keepdims=0),
        node("MatMul", ["features", "head"], ["logits"], "head"),
        node("Add", ["logits", "ahead"], ["scores"]),
        node("Softmax", ["scores"], ["probabilities"]),
    ]
    return save(path, nodes, constants, [TOKENS, WIDTH])


def save(path, nodes, constants, view_shape):
    value = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        nodes,
        "tokens",
        [value("clips", onnx.TensorProto.FLOAT, ["batch", "views", *view_shape])],
        [value(name, onnx.TensorProto.FLOAT, ["batch", None]) for name in ("probabilities", "scores", "features")],
        [onnx.numpy_helper.from_array(np.float32(array), name) for name, array in constants.items()],
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return path


def clips(count, seed):
    return (np.random.default_rng(seed).uniform(-1, 1, (count, 1, TOKENS, WIDTH)) * OUTLIER).astype(np.float32)


def quantise(path, checking=None):
    def engine_over(run):
        return Engine(GraphNetwork(run, False), Target.of("abc"))

    return search.quantise(path, engine_over, Pixels(), clips(30, 1), clips(60, 2) if checking is None else checking)


def bytes_in(path):
    tensors = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    return [array for array in tensors if array.dtype == np.int8 and array.ndim == 2]


@pytest.mark.parametrize("saturates", [False, True])
def test_an_outlying_channel_is_smoothed_away_and_the_classifier_stays_in_float(tmp_path, monkeypatch, saturates):
    monkeypatch.setattr(quantiser, "sums_saturate", lambda: saturates)
    expected = onnx_runner(path := write_graph(tmp_path / "model.onnx"))(clips(20, 3)).features
    record = quantise(path)
    assert (record.int8_layers, record.float_layers, record.calibrated_on, record.checked_on) == (3, 0, 30, 60)
    found = onnx_runner(path, wide_sums=not saturates)(clips(20, 3)).features
    assert 1e-4 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.05
    assert [array.shape for array in bytes_in(path)] == [(WIDTH, WIDTH)] * 3
    largest = max(np.abs(array.astype(int)).max() for array in bytes_in(path))
    assert (2 * 255 * largest < 2**15) == saturates == (record.weight_bits == 7)


def test_the_layer_that_rounding_would_spoil_is_the_one_kept_in_float(tmp_path):
    record = quantise(write_graph(tmp_path / "model.onnx", first_token_factor=500))
    assert (record.int8_layers, record.float_layers) == (2, 1) and record.feature_cosine > 0.999


def test_near_ties_are_refused(tmp_path):
    before = (path := write_graph(tmp_path / "model.onnx", margin=0)).read_bytes()
    many = clips(3000, 4)
    gaps = np.diff(np.sort(onnx_runner(path)(many).scores)[:, -2:])[:, 0]
    with pytest.raises(JobError, match=r"of 30 other samples .* 98% is needed"):
        quantise(path, many[np.argsort(gaps)[:30]])
    assert path.read_bytes() == before


def test_the_bound_falls_with_fewer_samples_a_miss_and_each_further_check():
    assert search.lowest_agreement(np.ones(50, bool), 1) == pytest.approx(0.025 ** (1 / 50))
    assert search.lowest_agreement(np.ones(200, bool), 3) == pytest.approx(0.00625 ** (1 / 200))
    assert search.lowest_agreement(np.arange(50) > 0, 1) == pytest.approx(0.8935, abs=1e-4)
    assert search.lowest_agreement(np.zeros(3, bool), 1) == 0


def test_a_graph_is_measured_on_the_cpu_where_there_is_a_gpu(tmp_path, monkeypatch):
    import onnxruntime

    asked, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
    )
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *given: asked.extend(given[2]) or session(*given))
    record = quantise(write_graph(tmp_path / "model.onnx"))
    assert set(asked) == {"CPUExecutionProvider"} and record.agreement_low == pytest.approx(0.025 ** (1 / 60))


def test_agreement_covers_every_label_and_every_alarm():
    expected = np.array([[0.9, 0.4], [0.9, 0.4], [0.9, 0.1], [0.9, 0.1]])
    found = np.array([[0.8, 0.45], [0.9, 0.6], [0.9, 0.3], [np.nan, 0.1]])
    assert search.agreeing(Target.of("ab"), found, expected).tolist() == [True, True, True, False]
    assert search.agreeing(Target.of("ab", multi_label=True), found, expected).tolist() == [True, False, True, False]
    assert search.agreeing(Target.of("ab").adjusted(0.2), found, expected).tolist() == [True, True, False, False]


def write_block(path):
    """A residual block whose channels differ in size, and one of which falls far below what the ReLU lets through."""
    rng, node = np.random.default_rng(0), onnx.helper.make_node
    sizes, (w0, w1, w2) = np.r_[100, np.ones(7)], rng.normal(0, 0.3, (3, 8, 8, 1, 1))
    sizes = sizes[:, None, None, None]
    constants = {"w0": w0 * sizes, "w1": w1 * sizes / sizes.swapaxes(0, 1), "w2": w2 / sizes.swapaxes(0, 1)}
    constants |= {"b1": np.r_[0, -1000, np.zeros(6)], "b2": np.ones(8)}
    nodes = [
        node("ReduceMean", ["clips"], ["x"], axes=[1], keepdims=0),
        node("Conv", ["x", "w0"], ["stem"], "stem"),
        node("Relu", ["stem"], ["shortcut"], "first"),
        node("Conv", ["shortcut", "w1", "b1"], ["branch"], "branch"),
        node("Add", ["branch", "shortcut"], ["sum"], "sum"),
        node("Relu", ["sum"], ["block"], "second"),
        node("Conv", ["block", "w2", "b2"], ["maps"], "last"),
        *(node("Flatten", ["maps"], [name], name) for name in ("probabilities", "scores", "features")),
    ]
    return save(path, nodes, constants, [8, 6, 6])


def test_a_residual_stream_is_rescaled_as_one_and_its_steps_are_not_spent_below_the_relu(tmp_path):
    views = np.random.default_rng(0).uniform(-1, 1, (40, 8, 6, 6)).astype(np.float32)
    expected = onnx_runner(path := write_block(tmp_path / "model.onnx"))(views[30:, None]).features
    made = quantiser.Quantiser(path, views[:30])
    made.write(path, made.layers)
    found = onnx_runner(path, wide_sums=True)(views[30:, None]).features
    assert len(made.layers) == 3 and 1e-4 < np.std(found - expected) / np.std(expected - 1) < 0.06
