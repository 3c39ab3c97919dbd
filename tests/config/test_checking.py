import re

import pytest

from toolkit import ConfigError, get_config, registry
from toolkit.catalog import built_ins
from toolkit.config.classes import class_count, with_class_count
from toolkit.config.node import plain
from toolkit.config.read import BUNDLED
from toolkit.config.resolve import checked

REGISTRIES = {name: value for name, value in vars(registry).items() if isinstance(value, registry.Registry)}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=3", "epoch is not a known key. Did you mean 'epochs'"),
        ("DATASET.batchsize=3", "DATASET.batchsize is not a known key. Did you mean 'batch_size'"),
        ("batch_size=3", "It belongs in DATASET"),
        ("MODEL.epochs=3", "It belongs in the top level"),
        ("MODEL.backbone.in_channels=3", "It belongs in MODEL.head"),
        ("MODEL.backbone.depht=34", "not an argument of ResNetTSM. Did you mean 'depth'"),
        ("MODEL.backbone.name=ResNetTMS", "there is no backbone 'ResNetTMS'. Did you mean 'ResNetTSM'"),
        ("MODEL.head.loss_cfg={name: CrossEntropy}", "Did you mean 'CrossEntropyLoss'"),
        ("DATASET.train.format=VideoDatset", "Did you mean 'VideoDataset'"),
        ("PIPELINE.test.transform.0={Scael: null}", "Did you mean 'Scale'"),
        ("PIPELINE.test.transform.0.Scale.size=3", "not an argument of Scale"),
        ("PIPELINE.test.transform.0.short_size=3", "one op with its arguments indented"),
        ("OPTIMIZER.learning_rate.warmup_epoch=1", "Did you mean 'warmup_epochs'"),
        ("MIX={name: Mixup, alhpa: 1}", "Did you mean 'alpha'"),
        ("epochs=0", "epochs is 0"),
        ("epochs=true", "epochs is True"),
        ("DATASET.batch_size=many", "DATASET.batch_size is 'many'"),
        ("MODEL.head.num_classes=1", "MODEL.head.num_classes is 1"),
        ("MODEL.framework=FastRCNN", "FastRCNN is unsupported. This is a detection config"),
        ("MODEL.framework=BMNLocalizer", "This is a temporal localization config"),
        ("MODEL.framework=FastRCNN", "This is a detection config"),
        ("imports=[absent.py]", "absent.py is neither beside the config"),
    ],
)
def test_a_mistake_gets_its_remedy(override, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        get_config("quickstart", [override])


def test_an_error_gives_the_line_even_in_a_base_file(tmp_path):
    (tmp_path / "base.yaml").write_text("_base_: quickstart\nOPTIMIZER:\n  epochs: 3\n")
    (tmp_path / "own.yaml").write_text("_base_: base.yaml\n")
    with pytest.raises(ConfigError, match=r"base\.yaml, line 3: OPTIMIZER\.epochs .* belongs in the top level"):
        get_config(tmp_path / "own.yaml")


def test_a_change_made_in_python_reaches_the_splits():
    cfg = get_config("quickstart")
    cfg.seed, cfg.MODEL.head.num_classes = 9, 6
    before, valid = plain(cfg), checked(cfg).DATASET.valid
    assert (valid.seed, valid.num_classes) == (9, 6)
    assert plain(cfg) == before


def test_a_failing_import_is_named_with_its_line(tmp_path):
    (tmp_path / "mine.py").write_text("x = 1\ny = x / 0\n")
    (tmp_path / "c.yaml").write_text("_base_: quickstart\nimports: [mine.py]\n")
    with pytest.raises(ConfigError, match=r"mine\.py, line 2, failed with ZeroDivisionError"):
        get_config(tmp_path / "c.yaml")


def test_a_bundled_name_is_unambiguous():
    names = [path.stem for path in BUNDLED.rglob("*.yaml") if path.parent.name not in ("base", "auto")]
    assert len(names) == len(set(names))


def test_the_class_count_reaches_every_classifier_of_paddlevideos_configs(shared):
    in_backbone = 0
    for path in sorted((shared / "paddlevideo/configs").glob("*.yaml")):
        model = get_config(path).MODEL
        assert class_count(model) in (101, 400)
        model = with_class_count(model, 7)
        assert class_count(model) == 7
        assert not re.search(r"(num_classes|class_num)': (101|400)", str(model))
        in_backbone += bool(re.search(r"'backbone': \{[^}]*(num_classes|class_num)': 7", str(model)))
    assert in_backbone == 7


@pytest.mark.parametrize("variable", REGISTRIES)
def test_what_the_source_says_of_a_component_is_what_it_takes(variable):
    table = REGISTRIES[variable]
    assert built_ins(variable)
    for name, entry in built_ins(variable).items():
        loaded = registry._parameters(table.get(name))
        assert (set(entry.parameters().defaults), False) == (set(loaded.defaults), loaded.takes_anything), name


def test_registering_works_in_each_form_and_a_users_component_wins():
    table = registry.Registry("PIPELINES", "op")

    @table.register
    class Bare:
        def __init__(self, size, seed=0):
            self.size, self.seed = size, seed

    @table.register()
    class Scale(Bare):
        def __init__(self, extra=1, **kwargs):
            super().__init__(**kwargs)

    assert table.get("Scale") is Scale
    built = table.build({"name": "Scale", "size": 3}, offered={"seed": 4, "unwanted": 5})
    assert (built.size, built.seed) == (3, 4)
    with pytest.raises(ConfigError, match="Did you mean 'size'"):
        table.build({"name": "Scale", "sise": 3})
    with pytest.raises(ConfigError, match="Bare needs size"):
        table.build({"name": "Bare"})


@pytest.mark.parametrize("value", ["1000000000", "1e9", "'1000000000'"])
@pytest.mark.parametrize(
    ("recipe", "key", "form"),
    [
        ("quickstart", "epochs", "{}"),
        ("quickstart", "epoch_size", "{}"),
        ("quickstart", "DATASET.batch_size", "{}"),
        ("quickstart", "DATASET.train.samples", "{}"),
        ("quickstart", "MULTIGRID.epoch_factor", "{}"),
        ("quickstart", "MODEL.head.num_classes", "{}"),
        ("quickstart", "MODEL.backbone.blocks", "[2, {}]"),
        ("timesformer", "MODEL.backbone.depth", "{}"),
        ("mobilenet_v2", "MODEL.backbone.class_num", "{}"),
        ("auto/video", "MODEL.second_backbone.width", "{}"),
        ("pptsm_v2_distill", "MODEL.models.0.Teacher.backbone.num_seg", "{}"),
    ],
)
def test_an_absurd_number_is_refused_by_its_key(recipe, key, form, value):
    with pytest.raises(ConfigError, match=rf": {key} is .*, and the limit is [\d,]+\.$"):
        get_config(recipe, [f"{key}={form.format(value)}"])


def test_a_limit_is_inclusive_and_spares_a_users_component():
    assert get_config("quickstart", ["epochs=1000000"]).epochs == 1_000_000
    registry.BACKBONES.register(lambda depth: None, name="DepthInMillimetres")
    assert get_config("quickstart", ["MODEL.backbone={name: DepthInMillimetres, depth: 5000}"])


def test_a_component_that_does_not_fit_in_memory_is_named_with_its_sizes():
    table = registry.Registry("HEADS", "head")
    table.register(lambda rows, columns: bytearray(rows * columns), name="Huge")
    with pytest.raises(ConfigError, match=r"MODEL.head \(Huge\) does not fit in memory with rows: 2000000000, col"):
        table.build({"name": "Huge", "rows": 2 * 10**9, "columns": 10**9}, where="MODEL.head")
