"""Compares Reelkit with transformers, from the file on. `make test-transformers` runs it; it needs PyTorch."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
import torch
import transformers as tf
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from support.hub_models import RECORDED, TEXTS, seeded, write_sample
from support.media import moving_frames, write_video

TOLERANCE = 1e-3
SMALL = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
VIT = {**SMALL, "intermediate_size": 41, "image_size": 32, "patch_size": 8}
LABELS = {"id2label": dict(enumerate(["crane", "dog", "crane", "fish"]))}
CROP = {"size": {"shortest_edge": 37}, "crop_size": {"height": 32, "width": 32}}
OLD = {"feature_extractor_type": "VideoMAEFeatureExtractor", "size": 32, "crop_size": 32, "image_std": [0.2, 0.3, 0.4]}
VJEPA = {**SMALL, **LABELS, "crop_size": 32, "patch_size": 8, "pred_hidden_size": 12, "pred_num_hidden_layers": 1}
TEXT = {**SMALL, "intermediate_size": 40, "vocab_size": 12, "max_position_embeddings": 9}
TEXT |= {"bos_token_id": None, "eos_token_id": None}
MIT = {"mit_hidden_size": 16, "mit_intermediate_size": 20, "mit_num_attention_heads": 4, "num_frames": 4}
REAL_TEXTS = ["a fight", "People walking, slowly.", "a man's dog and/or cat", "café  scene No. 42"]
REELKIT = """
import json, sys, toolkit
for source, sample, texts, _ in json.load(sys.stdin):
    print(toolkit.Predictor(source, classes=texts).probabilities(sample).tolist())
"""


def small_cases():
    """Each name with its model's class, its config and its processor, or the text of an old processor's file."""
    vit, dino, mae = tf.ViTForImageClassification, tf.Dinov2ForImageClassification, tf.VideoMAEForVideoClassification
    times, jepa = tf.TimesformerForVideoClassification, tf.VJEPA2ForVideoClassification
    stretched = {"size": {"height": 28, "width": 42}, "do_center_crop": False, "do_normalize": False}
    several = {"problem_type": "multi_label_classification"}
    return {
        "vit": (vit, VIT | LABELS, {"size": 32}),
        "vit_other": (
            vit,
            VIT | several | {"hidden_act": "gelu_new", "qkv_bias": False, "layer_norm_eps": 1e-3},
            tf.DeiTImageProcessor(size=39, crop_size=32, rescale_factor=1 / 200),
        ),
        "dinov2": (dino, SMALL | LABELS | {"image_size": 70, "patch_size": 8}, tf.BitImageProcessor(**CROP)),
        "dinov2_other": (
            dino,
            SMALL | LABELS | {"image_size": 28, "use_swiglu_ffn": True, "mlp_ratio": 3},
            tf.BitImageProcessor(**stretched),
        ),
        "videomae": (mae, VIT | LABELS | {"num_frames": 4}, OLD),
        "videomae_other": (
            mae,
            VIT
            | {"num_frames": 7, "tubelet_size": 3, "use_mean_pooling": False, "qv_bias": False, "hidden_act": "relu"},
            tf.VideoMAEVideoProcessor(**CROP, resample=3),
        ),
        "timesformer": (times, VIT | LABELS | {"num_frames": 3}, tf.VideoMAEImageProcessor(**CROP)),
        "timesformer_other": (
            times,
            VIT | {"num_frames": 5, "attention_type": "joint_space_time", "hidden_act": "quick_gelu"},
            tf.TimesformerVideoProcessor(**CROP),
        ),
        "vjepa2": (
            jepa,
            VJEPA | {"hidden_size": 40, "frames_per_clip": 6, "num_pooler_layers": 1},
            tf.VJEPA2VideoProcessor(crop_size=32),
        ),
        "vjepa2_other": (
            jepa,
            VJEPA
            | {"frames_per_clip": 3, "tubelet_size": 1, "qkv_bias": False, "mlp_ratio": 1.5, "hidden_act": "silu"},
            tf.VJEPA2VideoProcessor(crop_size=32, image_mean=0.3),
        ),
        "xclip": (
            tf.XCLIPModel,
            {"text_config": TEXT, "vision_config": VIT | MIT, "projection_dim": 16, "prompt_num_attention_heads": 2},
            OLD,
        ),
        "siglip": (tf.SiglipModel, {"text_config": TEXT, "vision_config": VIT}, tf.SiglipImageProcessor(size=[32, 32])),
    }


def save(folder, kind, config, processor):
    model = kind(kind.config_class(**config))
    model.save_pretrained(folder)
    shapes = {key: list(value.shape) for key, value in load_file(folder / "model.safetensors").items()}
    arrays = {key: torch.from_numpy(seeded(key, shape)) for key, shape in shapes.items()}
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    if isinstance(processor, dict):
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    else:
        processor.save_pretrained(folder)
    if "text_config" in config:
        words = ["<unk>", "a", "dog", "cat", ",", "running", "people", "walking", "</s>"]
        tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 8)])
        tokenizer.save(str(folder / "tokenizer.json"))
    return shapes


def other_formats(folder, kind):
    """The same model in shards, and in PyTorch's own format under the names that transformers uses inside."""
    model = kind.from_pretrained(folder)
    shards, pickled = folder.with_name(f"{folder.name}_shards"), folder.with_name(f"{folder.name}_bin")
    model.save_pretrained(shards, max_shard_size="20KB")
    pickled.mkdir()
    torch.save(model.state_dict(), pickled / "pytorch_model.bin")
    for file in folder.glob("*.json"):
        for copy in (shards, pickled):
            (copy / file.name).write_bytes(file.read_bytes())
    return [shards, pickled]


def frames_of(video, count):
    with av.open(str(video)) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    return frames[tf.video_utils.default_sample_indices_fn(tf.video_utils.VideoMetadata(len(frames)), count)]


@torch.no_grad()
def answer(source, kind, sample, texts):
    model = kind.from_pretrained(source).eval()
    if kind is tf.XCLIPModel:
        clip = frames_of(sample, model.config.vision_config.num_frames)
        pixels = tf.VideoMAEImageProcessor.from_pretrained(source)(list(clip), return_tensors="pt")
        return model(**pixels, **tokens(source, texts, padding=True)).logits_per_video[0].softmax(-1).numpy()
    if "Video" in kind.__name__:
        processor = tf.AutoVideoProcessor.from_pretrained(source)
        pixels = processor(frames_of(sample, model.config.num_frames), return_tensors="pt")
    else:
        pixels = tf.AutoImageProcessor.from_pretrained(source)(Image.open(sample), return_tensors="pt")
    if kind is tf.SiglipModel:
        length = model.config.text_config.max_position_embeddings
        plain = [text.replace(",", "") for text in texts] if isinstance(source, Path) else texts
        ids = tokens(source, plain, padding="max_length", max_length=length)["input_ids"]
        return model(**pixels, input_ids=ids).logits_per_image[0].softmax(-1).numpy()
    logits = model(**pixels).logits[0]
    return (logits.sigmoid() if model.config.problem_type else logits.softmax(-1)).numpy()


def tokens(source, texts, **padding):
    if isinstance(source, Path):
        tokenizer = tf.PreTrainedTokenizerFast(tokenizer_file=str(source / "tokenizer.json"), pad_token="</s>")
    else:
        tokenizer = tf.AutoTokenizer.from_pretrained(source)
    return tokenizer(texts, return_tensors="pt", return_token_type_ids=False, **padding)


def ask_transformers(scratch, args):
    """What to ask Reelkit, with the right answers."""
    questions, record = [], {}
    for name, (kind, config, processor) in {} if args.real else small_cases().items():
        shapes = save(folder := scratch / name, kind, config, processor)
        texts = TEXTS if "text_config" in config else None
        sample = write_sample(scratch, video="Video" in kind.__name__ or kind is tf.XCLIPModel)
        expected = answer(folder, kind, sample, texts).tolist()
        questions += [(str(each), str(sample), texts, expected) for each in (folder, *other_formats(folder, kind))]
        files = {file.name: json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))}
        record[name] = {"files": files, "shapes": shapes, "sample": sample.name, "probabilities": expected}
    for name in args.real or ():
        config = tf.AutoConfig.from_pretrained(name)
        kind = {"xclip": tf.XCLIPModel}.get(config.model_type) or getattr(tf, config.architectures[0])
        video, texts = "Video" in kind.__name__ or kind is tf.XCLIPModel, None if "For" in kind.__name__ else REAL_TEXTS
        made = (
            write_video(scratch / "real.mp4", moving_frames(50, (340, 256))) if video else write_sample(scratch, False)
        )
        sample = (args.video if video else args.image) or made
        questions.append((name, str(sample), texts, answer(name, kind, sample, texts).tolist()))
    if args.record:
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(model)}" for name, model in record.items())
        RECORDED.write_text(f"{{\n{lines}\n}}\n")
    return questions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group().add_argument
    choice("--record", action="store_true", help="rewrite the answers that the quick tests use")
    choice("--real", nargs="+", metavar="OWNER/NAME", help="compare these models instead of the small random ones")
    parser.add_argument("--video", help="a file for the real video models")
    parser.add_argument("--image", help="a file for the real image models")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has Reelkit")
    args = parser.parse_args()
    tf.utils.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        questions = ask_transformers(Path(scratch), args)
        # In a process of its own, since Paddle and PyTorch each bring an OpenMP.
        done = subprocess.run(
            [args.python, "-c", REELKIT], input=json.dumps(questions), stdout=subprocess.PIPE, text=True, check=True
        )
    errors = []
    for (source, *_, expected), line in zip(questions, done.stdout.splitlines(), strict=True):
        errors.append(np.abs(np.array(json.loads(line)) - expected).max())
        print(f"{Path(source).name:32} differs by {errors[-1]:.1e}; its largest probability is {max(expected):.2f}")
    sys.exit(not np.max(errors) < TOLERANCE)


if __name__ == "__main__":
    main()
