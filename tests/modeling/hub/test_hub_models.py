import csv
import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from toolkit import ConfigError, Predictor, WeightsError, export, fine_tune, get_config
from toolkit.cli import main
from toolkit.modeling.weights.files import read_arrays

from support.hub_models import TEXTS, recorded, write_model, write_sample
from support.media import moving_frames, write_image, write_video

MODELS = recorded()


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def question(folder, name):
    """The model's folder, its classes if it needs any, and the sample that transformers was asked about."""
    texts = TEXTS if "tokenizer.json" in MODELS[name]["files"] else None
    return write_model(folder / name, name), texts, write_sample(folder, MODELS[name]["sample"].endswith(".mkv"))


def class_folders(root, names, video=False, count=5):
    for place, name in enumerate(names):
        for number in range(count):
            frames = moving_frames(6, (48, 40), seed=number) // 3 + np.roll(np.uint8([150, 0, 0]), place)
            file = root / name / f"{name}{number}"
            write_video(f"{file}.mp4", frames) if video else write_image(f"{file}.png", frames[0])
    return root


def without(folder, *prefixes):
    arrays = load_file(file := folder / "model.safetensors")
    save_file({name: array for name, array in arrays.items() if not name.startswith(prefixes)}, file)
    return folder


@pytest.mark.parametrize("name", MODELS)
def test_gives_the_probabilities_that_transformers_gave(tmp_path, name):
    folder, texts, sample = question(tmp_path, name)
    found = Predictor(folder, classes=texts).probabilities(sample)
    np.testing.assert_allclose(found, MODELS[name]["probabilities"], atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["paddle", "onnx"])
@pytest.mark.parametrize("name", ["vit_other", "dinov2_other", "videomae", "vjepa2", "xclip", "siglip"])
def test_an_export_needs_none_of_the_models_files(tmp_path, name, format):
    folder, texts, sample = question(tmp_path, name)
    exported = export(folder, format, classes=texts)
    folder.rename(tmp_path / "gone")
    np.testing.assert_allclose(Predictor(exported).probabilities(sample), MODELS[name]["probabilities"], atol=1e-4)


def test_reads_shards_and_names_a_missing_one(tmp_path):
    folder, _, sample = question(tmp_path, "vit")
    arrays = load_file(folder / "model.safetensors")
    places = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(arrays)}
    for shard in set(places.values()):
        save_file({name: arrays[name] for name in arrays if places[name] == shard}, folder / shard)
    (folder / "model.safetensors").unlink()
    (index := folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    np.testing.assert_allclose(Predictor(folder).probabilities(sample), MODELS["vit"]["probabilities"], atol=2e-5)
    (folder / "model-1.safetensors").unlink()
    with pytest.raises(WeightsError, match=r"model-1\.safetensors cannot be read"):
        Predictor(folder)
    index.write_text(json.dumps({"weight_map": {"a": "../other.safetensors"}}))
    with pytest.raises(WeightsError, match="in the same folder"):
        Predictor(folder)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("vit", {"model_type": "swin", "architectures": ["SwinForImageClassification"]}, "SwinForImageClassification"),
        ("videomae", {"architectures": ["VideoMAEv2_Base"]}, "VideoMAEv2_Base"),
        ("vit", {"hidden_act": "mish"}, "hidden_act: 'mish'"),
        ("vit", {"image_size": [32, 48]}, "image_size.*square"),
        ("vit", {"num_channels": 1}, "num_channels: 1"),
        ("vit", {"layer_norm_eps": 0.1}, "layer_norm_eps: 0.1"),
        ("vit", {"head_dim": 5}, "head_dim: 5"),
        ("vit", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ("vit", {"problem_type": "regression"}, "problem_type: 'regression'"),
        ("vit", {"id2label": {"0": "a", "2": "b"}}, "id2label"),
        ("timesformer", {"attention_type": "space_only"}, "attention_type: 'space_only'"),
        ("vit", {"processor": {"resample": 1}}, "preprocessor_config.json has resample: 1"),
        ("vit", {"processor": {"size": 40}}, "size: 40.*takes 32 x 32"),
        ("vit", {"processor": {"image_processor_type": "ConvNextImageProcessor"}}, "ConvNextImageProcessor"),
        ("dinov2", {"processor": {"size": {"shortest_edge": 40, "longest_edge": 50}}}, "longest_edge"),
        ("dinov2", {"processor": {"crop_size": 64}}, "crop_size: 64.*padded"),
        ("dinov2", {"processor": {"do_center_crop": False}}, "do_center_crop"),
        ("vjepa2", {"processor": {"fps": 4}}, "fps: 4"),
        ("vit", {"architectures": ["ViTModel"]}, "has no classifier.*--data"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(tmp_path, name, changes, message):
    with pytest.raises(WeightsError, match=message):
        Predictor(write_model(tmp_path / name, name, **changes))


def test_preprocessing_is_never_guessed(tmp_path):
    folder, _, sample = question(tmp_path, "videomae")
    settings = json.loads((file := folder / "preprocessor_config.json").read_text())
    file.unlink()
    with pytest.raises(WeightsError, match=r"has no preprocessor_config\.json"):
        Predictor(folder)
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": settings}))
    np.testing.assert_allclose(Predictor(folder).probabilities(sample), MODELS["videomae"]["probabilities"], atol=2e-5)


def test_all_of_a_folder_is_tested_under_the_models_own_ids(tmp_path):
    folder, data = write_model(tmp_path / "vit", "vit"), class_folders(tmp_path / "data", ["fish", "dog"])
    assert main(["--test", "-w", str(folder), "--data", str(data)]) == 0
    metrics, predictor = json.loads((tmp_path / "output/vit/test/metrics.json").read_text()), Predictor(folder)
    assert predictor.class_names == ["crane (0)", "dog", "crane (2)", "fish"]
    right = [predictor.predict(file)[0]["name"] == file.parent.name for file in data.glob("*/*")]
    assert (metrics["samples"], metrics["top1"]) == (10, pytest.approx(np.mean(right)))


def test_fine_tuning_learns_new_classes_and_leaves_a_run_that_repeats(tmp_path):
    folder, data = write_model(tmp_path / "mae", "videomae"), class_folders(tmp_path / "d", ["red", "green"], True)
    faster = ["-o", "epochs=3", "-o", "OPTIMIZER.learning_rate.cosine_base_lr=0.03"]
    assert main(["--data", str(data), "-w", str(folder), *faster]) == 0
    predictor = Predictor("output/mae_d/mae_d_best.pdparams")
    assert all(predictor.predict(file)[0]["name"] == file.parent.name for file in data.glob("*/*"))
    assert get_config("output/mae_d/config.yaml").MODEL.backbone.pretrained == str(folder)


@pytest.mark.parametrize(("names", "kept"), [(["a", "b"], True), (["a", "c"], False)])
def test_the_classifier_is_kept_only_for_its_own_classes(tmp_path, names, kept):
    folder = write_model(tmp_path / "m", "vit_other", id2label={0: "b", 1: "a"}, problem_type=None)
    still = ["epochs=1", "OPTIMIZER.lr_factors.head=0"]
    result = fine_tune(class_folders(tmp_path / "d", names), folder, overrides=still)
    before, after = load_file(folder / "model.safetensors"), read_arrays(result.weights)
    assert np.allclose(after["head.fc.weight"], before["classifier.weight"].T) == kept
    assert Predictor(result.weights).class_names == (["b", "a"] if kept else names)


def test_a_model_without_a_classifier_is_fine_tuned(tmp_path):
    folder = without(write_model(tmp_path / "m", "vjepa2", architectures=["VJEPA2Model"]), "pooler", "classifier")
    result = fine_tune(class_folders(tmp_path / "d", ["a", "b"], True, 3), folder, overrides=["epochs=1"])
    before = load_file(folder / "model.safetensors")["vjepa2.encoder.layer.0.mlp.fc1.weight"].T
    assert 0 < np.abs(read_arrays(result.weights)["backbone.blocks.0.mlp.fc1.weight"] - before).max() < 0.01


def test_texts_are_scored_against_the_folders_that_they_name(tmp_path, capsys):
    folder, data = write_model(tmp_path / "m", "siglip"), class_folders(tmp_path / "d", ["cats", "dogs"], count=2)
    command = ["--test", "-w", str(folder), "--data", str(data), "--classes"]
    assert main([*command, "a dog,a cat"]) == 2
    assert "FOLDER=TEXT" in capsys.readouterr().err
    assert main([*command, "dogs=a dog,cats=a cat"]) == 0
    predictor = Predictor(folder, classes={"cats": "a cat", "dogs": "a dog"})
    with open("output/m/test/probabilities.csv", encoding="utf-8-sig") as table:
        found = [float(row["dogs"]) for row in csv.DictReader(table)]
    assert found == pytest.approx([predictor.probabilities(file)[1] for file in sorted(data.glob("*/*"))], abs=1e-3)


def test_a_text_named_background_makes_no_events(tmp_path, capsys):
    folder, _, clip = question(tmp_path, "xclip")
    command = ["--predict", str(clip), "-w", str(folder), "--events", "--json", "--classes"]
    assert main([*command, "a dog,people walking"]) == 0
    (name,) = {json.loads(line)["name"] for line in capsys.readouterr().out.splitlines()}
    assert main([*command, "a dog,people walking".replace(name, f"(background)={name}")]) == 0
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("siglip", {}, "no classes of its own"),
        ("vit", {"classes": TEXTS}, "cannot take classes as text"),
        ("siglip", {"classes": ["a dog", "dog " * 20]}, "21 tokens, and the limit is 9"),
        ("siglip", {"classes": ["a dog", "a dog!"]}, "alike"),
        ("siglip", {"classes": ["a dog", "猫"]}, "cannot read"),
        ("siglip", {"classes": TEXTS, "config": "quickstart"}, "Leave out the config"),
        ("xclip", {"classes": TEXTS, "overrides": ["DATASET.multi_label=true"]}, "only compares"),
    ],
)
def test_texts_that_would_mislead_are_refused(tmp_path, name, arguments, message):
    with pytest.raises(ConfigError, match=message):
        Predictor(write_model(tmp_path / name, name), **arguments)


def test_siglip_scores_each_text_by_itself_on_request(tmp_path):
    folder, texts, sample = question(tmp_path, "siglip")

    def logits(classes):
        scores = Predictor(folder, overrides=["DATASET.multi_label=true"], classes=classes).probabilities(sample)
        return np.log(scores / (1 - scores))

    odds = np.exp(found := logits(texts))
    np.testing.assert_allclose(odds / odds.sum(), MODELS["siglip"]["probabilities"], atol=2e-5)
    arrays = load_file(file := folder / "model.safetensors")
    save_file(arrays | {"logit_bias": arrays["logit_bias"] - 2}, file)
    np.testing.assert_allclose(logits(texts[:2]), found[:2] - 2, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "changes", "said"),
    [
        ("vit", {}, "Classes: 4"),
        ("siglip", {}, "as text with --classes"),
        ("vit", {"architectures": ["ViTModel"]}, "fine-tune it"),
        ("vit", {"model_type": "swin"}, "cannot open by itself"),
    ],
)
def test_a_dry_run_says_how_a_model_gets_its_classes(tmp_path, capsys, name, changes, said):
    folder = write_model(tmp_path / name, name, **changes)
    if "model_type" in changes:  # The weights must not be needed to refuse it.
        (folder / "model.safetensors").write_bytes(b"not fetched")
    main(["--dry_run", "-w", str(folder)])
    assert said in "".join(capsys.readouterr())


def test_a_fine_tuned_model_is_compared_with_the_one_it_came_from(tmp_path):
    folder, data = write_model(tmp_path / "vit", "vit"), class_folders(tmp_path / "d", ["fish", "dog"])
    tuned = fine_tune(data, folder, overrides=["epochs=1"]).weights
    assert main(["--test", "-w", str(tuned), "-w", str(folder), "--data", str(data)]) == 0
    found = json.loads((tmp_path / "output/vit/comparison/comparison.json").read_text())
    assert main(["--test", "-w", str(tuned)]) == 0
    own = json.loads((tuned.parent / "test/metrics.json").read_text())
    assert (found["samples"], found["top1"]["a"]) == (own["samples"], own["top1"])
