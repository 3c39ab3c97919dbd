from pathlib import Path

from toolkit import get_config
from toolkit.config.resolve import checked


def test_a_tilde_is_the_home_folder():
    assert Path(get_config("quickstart", ["output_dir=~/runs"]).output_dir) == Path.home() / "runs"


def test_the_default_follows_the_model_name_and_a_chosen_folder_stays():
    cfg = get_config("quickstart")
    cfg.model_name = "second"
    assert Path(checked(cfg).output_dir) == Path("output/second")
    cfg.update(output_dir="mine", model_name="third")
    assert checked(cfg).output_dir == "mine"
