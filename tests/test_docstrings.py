import inspect
import re

import pytest

import toolkit
from toolkit import errors, registry
from toolkit.modeling import paddlevideo

PUBLIC = {name: getattr(toolkit, name) for name in toolkit.__all__} | {
    "Stopped": errors.Stopped,
    "OPTIMIZERS": registry.OPTIMIZERS,
    "register": registry.Registry.register,
    "load_ckpt": paddlevideo.load_ckpt,
    "weight_init_": paddlevideo.weight_init_,
    "BaseWeightedLoss": paddlevideo.BaseWeightedLoss,
}


def arguments(public):
    if inspect.isclass(public) and issubclass(public, Exception):
        return ["message"]
    function = public if callable(public) else type(public)
    return [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_explains_its_arguments_and_has_an_example(name):
    parts = re.search(r"Args:\n(.*?)\n\s*Example:\n\s*>>> \S", PUBLIC[name].__doc__ or "", re.DOTALL)
    assert parts, "The docstring needs the sections Args and Example."
    assert [each for each in arguments(PUBLIC[name]) if not re.search(rf"\b{each}\b", parts[1])] == []
