import json
import re
import shlex
from pathlib import Path

from toolkit.cli import main

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text()
FEW_CLIPS = [f"-oDATASET.{split}.samples=8" for split in ("train", "valid", "test")]


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL).group(1)


def test_the_documented_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my_parts.py").write_text(block("python"))
    Path("mine.yaml").write_text(block("yaml"))
    train, count, test = (shlex.split(line)[1:] + FEW_CLIPS for line in block("sh").splitlines())
    assert main(train) == 0
    capsys.readouterr()
    assert (main(count), capsys.readouterr().out) == (0, "4\n")
    assert main([word for word in test if word != "--trust_imports"]) == 2
    assert "--trust_imports" in capsys.readouterr().err
    assert main(test) == 0
    assert json.loads(Path("output/mine/test/metrics.json").read_text())["samples"] == 8


def test_a_users_recognizer_trains_and_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(
        "from toolkit import RECOGNIZERS\n"
        "@RECOGNIZERS.register\n"
        "class AlwaysUp(RECOGNIZERS.get('Recognizer2D')):\n"
        "    def forward_net(self, x):\n"
        "        import paddle\n"
        "        return super().forward_net(x) + paddle.to_tensor([0., 0., 0., 1e3])\n"
    )
    config = ["-c", "quickstart", "-oimports=mine.py", "-oMODEL.framework=AlwaysUp", "-oepochs=1", *FEW_CLIPS]
    assert main(config) == 0
    assert main([*config, "--task", "test_model", "-w", "output/quickstart/quickstart_best.pdparams"]) == 0
    assert json.loads(Path("output/quickstart/test/metrics.json").read_text())["per_class"]["up"]["precision"] == 0.25
