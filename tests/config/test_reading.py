import copy
import pickle
import random
import re
import resource
from functools import reduce
from operator import getitem

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from toolkit import ConfigError, get_config
from toolkit.config.node import Config, plain
from toolkit.config.overrides import apply_overrides
from toolkit.config.read import BUNDLED, MAX_BYTES, read_config
from toolkit.config.syntax import parse_yaml, scalar
from toolkit.config.write import config_text, write_config

QUICKSTART = (BUNDLED / "quickstart.yaml").read_text()
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**9), 10**9)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3),
    max_leaves=8,
)


def written(tmp_path, text, name="c.yaml", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, caplog, encoding, newline):
    text = QUICKSTART.replace("model_name: quickstart", "model_name: 方向 # 名字").replace("\n", newline)
    assert get_config(written(tmp_path, text, encoding=encoding)) == get_config("quickstart", ["model_name=方向"])
    assert ("read as gb18030" in caplog.text) == (encoding == "gbk")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-4", 1e-4),
        ("3E+2", 300.0),
        ("None", None),
        ("'None'", "None"),
        ("010", 10),
        ("1:30", "1:30"),
        ("2024-01-01", "2024-01-01"),
        ("false", False),
        ("!!str 5", "5"),
    ],
)
def test_scalars(text, value):
    parsed = parse_yaml(f"a: {text}", "c").a
    assert (parsed, type(parsed)) == (value, type(value))


def test_a_key_may_be_repeated_with_the_same_value():
    assert parse_yaml("a: 1e-2\nb: 2\na: 0.01", "c") == {"a": 0.01, "b": 2}


def test_aliases_merge_and_do_not_share():
    cfg = parse_yaml("a: &x {p: 1, q: [1]}\nb: {<<: *x, p: 2}\nc: *x", "c")
    cfg.c.q.append(2)
    assert cfg == {"a": {"p": 1, "q": [1]}, "b": {"p": 2, "q": [1]}, "c": {"p": 1, "q": [1, 2]}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n\tb: 1", r"line 2: .*tab"),
        ("```yaml\na: 1\n```", "line 1: this line is a Markdown code fence"),
        ("a:\xa01\nb: 2", "line 1 has a no-break"),
        ("a: 1\nb\uff1a2\nc: 3", "line 2 has a full-width colon"),
        ("_base_: quickstart\nMODEL: {head: {num_classes: '4'}}", "line 2: MODEL.head.num_classes .*without quotes"),
        ("_base_: \uff54\uff53\uff4d_\uff5218", "Did you mean 'tsm_r18'"),
        ("a: 1\nb: 2\na: 3", r"line 3: a is set again .*line 1"),
        ("a: [1, 2\nb: 3", r"line \d.*from line 1"),
        ("a: !!python/object/apply:os.getcwd []", r"line 1: the tag .* is not allowed"),
        ("a: &x [*x]", "refers to no finished"),
        ("a: 1\n---\nb: 2", "line 3: a second document"),
        ("", "is not a config"),
        ("a: \0", "not YAML text"),
        ("_base_: c.yaml", "inherits from itself"),
        ("_base_: quickstrat", "line 1: _base_: .*Did you mean 'quickstart'"),
    ],
)
def test_a_broken_file_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(ConfigError, match=rf"c\.yaml.*{message}"):
        get_config(written(tmp_path, text))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "limit of 200,000 values"),
        (TOWER, "limit of 32 levels"),
        ("a: " + "[" * 500_000, "nesting"),
        ("#" * (MAX_BYTES + 1), "limit of 4 MiB"),
    ],
    ids=["aliases", "nested aliases", "nesting", "size"],
)
def test_a_file_past_the_limits_is_refused_before_it_takes_memory(tmp_path, text, message):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(ConfigError, match=message):
        get_config(written(tmp_path, text))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 200_000


def test_inheritance_merges_sections_replaces_lists_and_restarts_a_renamed_component(tmp_path):
    written(tmp_path, "a: {x: 1, y: [1, 2]}\nm: {name: A, p: 1}\nn: {name: A, p: 1}", "first.yaml")
    written(tmp_path, "a: {x: 2}", "second.yaml")
    own = written(tmp_path, "_base_: [first.yaml, second.yaml]\na: {y: [3]}\nm: {name: B}\nn: {q: 2}")
    cfg = read_config(own)
    assert (cfg.a, cfg.m, cfg.n) == ({"x": 2, "y": [3]}, {"name": "B"}, {"name": "A", "p": 1, "q": 2})
    assert cfg.a.source_of("x").endswith("second.yaml, line 1")


def test_overrides_take_yaml_values_and_run_nothing():
    code = "__import__('os').getcwd()"
    changes = ["to_static=false", "PIPELINE.train.transform.1.RandomCrop.target_size=40", f"CUSTOM.code={code}"]
    cfg = get_config("quickstart", [*changes, "output_dir=runs/a=b #1", "model_name=7"])
    assert cfg.to_static is False
    assert cfg.PIPELINE.train.transform[1].RandomCrop.target_size == 40
    assert (cfg.CUSTOM.code, cfg.output_dir, cfg.model_name) == (code, "runs/a=b #1", "7")


@pytest.mark.parametrize("override", ["epochs", "=3", "a..b=1", "epochs.x=1", "PIPELINE.train.transform.9.x=1", "a={"])
def test_a_bad_override_is_quoted_in_its_error(override):
    with pytest.raises(ConfigError) as caught:
        get_config("quickstart", [override])
    assert str(caught.value).startswith(f"-o {override}")


@given(VALUES)
def test_any_value_survives_an_override(value):
    cfg = Config(a=[{"b": 0, "c": 1}])
    text = yaml.safe_dump(value, default_flow_style=True, default_style='"', width=10**6)
    apply_overrides(cfg, [f"a.0.b={text}"])
    assert cfg == {"a": [{"b": value, "c": 1}]}


@given(VALUES | st.sampled_from(["1e-4", "None", "010", "no"]))
def test_any_value_survives_being_written(value):
    assert parse_yaml(config_text({"a": value}), "c") == {"a": value}


def test_a_written_config_reads_back_and_its_splits_follow_later_overrides(tmp_path):
    cfg = get_config("quickstart", ["DATASET.class_names=['no', '1e3', a, b]", "DATASET.test.cache=false"])
    write_config(cfg, tmp_path / "config.yaml")
    assert get_config(tmp_path / "config.yaml") == cfg
    splits = get_config(tmp_path / "config.yaml", ["seed=5", "DATASET.cache=true"]).DATASET
    assert (splits.train.seed, splits.train.cache, splits.test.cache) == (5, True, False)


def test_a_path_that_is_not_utf8_survives_an_override_and_being_written(tmp_path):
    write_config(get_config("quickstart", ["DATASET.train.root=caf\udce9"]), tmp_path / "config.yaml")
    assert get_config(tmp_path / "config.yaml").DATASET.train.root == "caf\udce9"


def test_a_config_copies_pickles_and_takes_plain_dicts():
    cfg = get_config("quickstart")
    cfg.MIX = {"name": "Mixup", "alpha": 0.2}
    assert cfg.MIX.alpha == 0.2
    for twin in (copy.deepcopy(cfg), pickle.loads(pickle.dumps(cfg))):
        assert plain(twin) == plain(cfg)
        assert twin.MODEL.head.source_of("name") == cfg.MODEL.head.source_of("name")


def as_pyyaml_reads(node):
    """With our spelling of unquoted values, which `test_scalars` covers."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: as_pyyaml_reads(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [as_pyyaml_reads(item) for item in node.value]
    return node.value if node.style else scalar(node.value)


def test_a_mangled_config_is_read_as_pyyaml_reads_it_or_refused_with_its_place(tmp_path):
    rng, outcomes = random.Random(0), set()
    pieces = [*"{}[]:,-&*!|>'\"#\t\n\0 ", "null", "[]", "{}", "true", "-1", "1e999", "name", "<<: "]
    for _ in range(300):
        text = QUICKSTART
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 5, 40]) :]
        path = written(tmp_path, text)
        try:
            get_config(path)
        except ConfigError as error:
            assert re.match(rf"{re.escape(str(path))}|(MODEL|DATASET|PIPELINE|OPTIMIZER)\b", str(error)), text
            outcomes.add("refused")
        else:
            assert read_config(path) == as_pyyaml_reads(yaml.compose(text, yaml.CSafeLoader)) | {"imports": []}, text
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def key_paths(node, path=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield (*path, key)
        yield from key_paths(child, (*path, key))


WRONG_KINDS = {"x": "x", "[1]": [1], "{a: 1}": {"a": 1}, "true": True}


@pytest.mark.parametrize("text", WRONG_KINDS)
def test_a_value_of_any_kind_at_any_key_is_kept_as_it_is_or_refused_by_that_key(text):
    refused = set()
    for path in key_paths(read_config("quickstart")):
        key = ".".join(map(str, path))
        try:
            cfg = get_config("quickstart", [f"{key}={text}"])
        except ConfigError as error:
            assert key in str(error)
            refused.add(key)
        else:
            assert reduce(getitem, path, cfg) == WRONG_KINDS[text], key
    numbers = {"epochs", "keep_checkpoints", "DATASET.batch_size", "MODEL.head.num_classes"}
    names = {"MODEL.framework", "MODEL.head.name", "DATASET.train.format", "OPTIMIZER.learning_rate.name"}
    sections = {"MODEL", "MODEL.backbone", "DATASET", "DATASET.valid", "PIPELINE.train", "PIPELINE.test.transform.0"}
    assert numbers | names | sections <= refused
