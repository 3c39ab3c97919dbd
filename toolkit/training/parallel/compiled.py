"""`auto` with `to_static`: `dist.to_static` makes one graph of the forward pass, the backward pass and their exchanges.

The optimizer stays eager. In the graph it would lose each parameter's own rate and decay, and could neither skip a
step that is not finite nor accumulate over a varying number of batches.
"""

from collections.abc import Callable, Sequence

import paddle
import paddle.distributed as dist
from paddle import Tensor
from paddle.distributed.auto_parallel.api import dtensor_from_local
from paddle.distributed.auto_parallel.static.dist_input_spec import DistributedInputSpec
from paddle.optimizer import Optimizer

from toolkit.loader.batch import Batch
from toolkit.training.epochs import Step
from toolkit.training.parallel.replicated import SemiAutomatic
from toolkit.training.parallel.workarounds import static_graph
from toolkit.training.precision import FullPrecision
from toolkit.training.to_static import explaining

_GRADIENT, _TOP1 = "gradient of ", "top1"


class Compiled(SemiAutomatic):
    def wrap(
        self, model: paddle.nn.Layer, optimizer: Optimizer, precision: FullPrecision
    ) -> tuple[paddle.nn.Layer, Optimizer]:
        self._model, self.passes = model, self._run
        return model, optimizer

    def compile(self, model: paddle.nn.Layer) -> None:
        self._graphs: dict[str, _Graph] = {}

    def _run(self, batch: Batch, step: Step, weight: float, seed: Callable[[int], None]) -> dict[str, Tensor]:
        inputs = self.inputs(batch, step.batch_size)
        shapes = str([tensor.shape for tensor in inputs])
        with explaining(self._model):
            if shapes not in self._graphs:
                self._graphs[shapes] = _Graph(self._model, inputs, self._mesh)
            seed(self.random_stream())
            return self._graphs[shapes].run(inputs, weight)


class _Graph:
    def __init__(self, model: paddle.nn.Layer, inputs: Sequence[Tensor], mesh: dist.ProcessMesh) -> None:
        self._mesh, self._state = mesh, [*model.parameters(), *model.buffers()]
        specs = [DistributedInputSpec.from_dtensor(tensor, f"input_{index}") for index, tensor in enumerate(inputs)]
        with static_graph.building(mesh):
            gradients = _Gradients(model.parameters(), mesh)
            self._graph = dist.to_static(_Loss(model, mesh), None, _same, gradients, input_spec=[specs, []])
            self._graph.train()
        program = self._graph._engine.main_program
        self._learners = [parameter for parameter in model.parameters() if parameter.name in gradients.names]
        for name in (_TOP1, *(_GRADIENT + parameter.name for parameter in self._learners)):
            if not paddle.pir.is_fake_value(value := program.get_output_value_by_name(name)):
                self._graph._fetch_value(value, name)

    def run(self, inputs: Sequence[Tensor], weight: float) -> dict[str, Tensor]:
        with static_graph.lent(self._state):
            self._graph(*(tensor._local_value() for tensor in inputs))
        fetched = self._graph.outs
        local = [paddle.to_tensor(fetched[_GRADIENT + parameter.name]) * weight for parameter in self._learners]
        # Going backward from a parameter itself only adds to its gradient.
        paddle.autograd.backward(self._learners, [dtensor_from_local(x, self._mesh, [dist.Replicate()]) for x in local])
        return {key: paddle.to_tensor(fetched[key]) for key in ("loss", _TOP1) if key in fetched}


class _Loss(paddle.nn.Layer):
    def __init__(self, model: paddle.nn.Layer, mesh: dist.ProcessMesh) -> None:
        super().__init__()
        self.model, self._mesh = model, mesh

    def forward(self, *inputs: Tensor) -> Tensor:
        outputs = self.model(list(inputs), mode="train")
        if _TOP1 in outputs:
            _keep(outputs[_TOP1], _TOP1, self._mesh)
        return dist.reshard(outputs["loss"], self._mesh, [dist.Replicate()])


class _Gradients(Optimizer):
    """Stands where the graph's optimizer would, and only makes the gradients its outputs."""

    def __init__(self, parameters: list[Tensor], mesh: dist.ProcessMesh) -> None:
        super().__init__(0.0, parameters)
        self._mesh = mesh
        self.names: set[str] = set()

    def _apply_optimize(self, loss: object, startup_program: object, params_grads: list[tuple[Tensor, Tensor]]) -> None:
        for parameter, gradient in params_grads:
            if gradient is not None and not parameter.stop_gradient:
                self.names.add(parameter.name)
                _keep(gradient, _GRADIENT + parameter.name, self._mesh)


@paddle.jit.not_to_static
def _keep(value: Tensor, name: str, mesh: dist.ProcessMesh) -> None:
    paddle._C_ops.set_persistable_value(dist.reshard(value, mesh, [dist.Replicate()]), name)


def _same(loss: Tensor) -> Tensor:
    return loss
