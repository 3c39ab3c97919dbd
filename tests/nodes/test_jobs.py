"""Whole jobs of several nodes on loopback, with real Redis and etcd servers: `make test-nodes`."""

import json
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import psutil
import pytest

from toolkit.nodes.boards import open_board, server_of

from support.tiny import main_command, read_metrics, write_config
from support.training import FAULTY, SMOOTH, as_flags, difference, free_port, started, train, wait_for

pytestmark = pytest.mark.nodes
SECRET = "hunter2"


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def url(request, tmp_path_factory):
    kind, folder, port = request.param, tmp_path_factory.mktemp("server"), free_port()
    if kind == "file":
        yield f"file://{folder}"
        return
    own, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    commands = {
        "redis": ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--requirepass", SECRET, "--save", ""],
        "etcd": [
            *("etcd", "--listen-client-urls", own, "--advertise-client-urls", own, "--listen-peer-urls", peers),
            *("--initial-advertise-peer-urls", peers, "--initial-cluster", f"default={peers}"),
        ],
    }
    assert shutil.which(commands[kind][0]), "`make test-nodes` installs the servers"
    with subprocess.Popen(commands[kind], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: answers(port))
            for step in (f"user add root:{SECRET}", "auth enable") if kind == "etcd" else ():
                subprocess.run(["etcdctl", "--endpoints", own, "--command-timeout=60s", *step.split()], check=True)
            yield f"{kind}://:{SECRET}@127.0.0.1:{port}/job"
        finally:
            server.kill()


@pytest.fixture
def start(url):
    with ExitStack() as stack:

        def node(*words, **environment):
            command = main_command(
                *words, "--rendezvous", url, "--host", "127.0.0.1", "-o", "PARALLEL.join_timeout=600"
            )
            return stack.enter_context(started([command], [{"A_TOKEN": SECRET, **environment}]))[0]

        yield node


def outputs_of(*nodes, status=0):
    said = [node.communicate(timeout=900) for node in nodes]
    assert [node.returncode for node in nodes] == [status] * len(nodes), "\n".join(log for _, log in said)
    assert all(log.count("error: ") == bool(status) and SECRET not in output + log for output, log in said), said
    return ["".join(each) for each in said]


def ranks_of(node):
    """The number of ranks in the job that this node is running now."""
    assert node.poll() is None, node.communicate()[1]
    for process in psutil.Process(node.pid).children(recursive=True):
        with suppress(psutil.Error, KeyError):
            return int(process.environ()["PADDLE_TRAINERS_NUM"])
    return 0


def wait_for_an_epoch(node, ranks, folder):
    def epochs():
        return len(list(folder.glob("*.pdparams")))

    wait_for(lambda: ranks_of(node) == ranks, 600)
    before = epochs()
    wait_for(lambda: ranks_of(node) and epochs() > before, 600)


@pytest.mark.parametrize("url", ["file", "redis", "etcd"], indirect=True)
def test_a_board_keeps_each_jobs_notes_apart(url):
    board, other = open_board(url), open_board(f"{url}2")
    board.write("a.card", b"1")
    board.write("b.card", b"2")
    board.erase("a.card")
    assert (board.read(), other.read()) == ({"b.card": b"2"}, {})
    if server_of(url):
        with pytest.raises(OSError, match="password"):
            open_board(url.replace(SECRET, "wrong")).read()


@pytest.mark.parametrize("url", ["file"], indirect=True)
def test_two_nodes_train_and_test_as_one_process_does(start, tmp_path):
    config = write_config(tmp_path)
    words = ["-c", config, "--nodes", 2, *as_flags([*SMOOTH, "DATASET.batch_size=2"])]
    assert "".join(outputs_of(start(*words, "--validate"), start(*words, "--validate"))).count("Best weights") == 1
    train(config, tmp_path / "alone", *SMOOTH)
    assert difference(tmp_path / "alone", tmp_path / "out") < 1e-5
    words += ["--test", "-w", tmp_path / "out" / "tiny_epoch_00002.pdparams"]
    outputs_of(start(*words), start(*words))
    tested = json.loads((tmp_path / "out" / "test" / "metrics.json").read_text())
    assert tested["top1"] == read_metrics(tmp_path / "out")[-1]["val_top1"]


@pytest.mark.parametrize("url", ["redis"], indirect=True)
def test_nodes_with_different_configs_each_give_one_error(start, tmp_path):
    config = write_config(tmp_path)
    nodes = [start("-c", config, "--nodes", 2, "--seed", seed) for seed in (1, 2)]
    assert all("differ in the config's seed. Give every node" in log for log in outputs_of(*nodes, status=2))


@pytest.mark.parametrize(
    ("url", "victim", "number", "strategy"),
    [
        ("redis", 0, signal.SIGKILL, "data_parallel"),
        ("etcd", 1, signal.SIGKILL, "sharded"),
        ("file", 0, signal.SIGTERM, "pipeline"),
    ],
    indirect=["url"],
)
def test_a_range_survives_a_join_and_a_loss_with_an_unbroken_runs_weights(start, tmp_path, victim, number, strategy):
    config, out, common = write_config(tmp_path, train=14), tmp_path / "out", [*SMOOTH, "epochs=30"]
    (cue := tmp_path / "cue").touch()
    settings = [*FAULTY, *common, "DATASET.batch_size=2", f"PARALLEL.strategy={strategy}"]
    words = ["-c", config, "--nodes", "1:2", *as_flags(settings)]
    nodes = [start(*words, FAULT="dawdle 0 0", FAULT_CUE=str(cue))]
    wait_for_an_epoch(nodes[0], 1, out)
    nodes.append(start(*words, FAULT="dawdle 1 0", FAULT_CUE=str(cue)))  # A pipeline has its head on the last rank.
    wait_for_an_epoch(nodes[1], 2, out)
    family = [each for node in nodes for top in [psutil.Process(node.pid)] for each in (top, *top.children(True))]
    assert not any(SECRET in " ".join(process.cmdline()) for process in family)
    nodes.pop(victim).send_signal(number)
    wait_for(lambda: ranks_of(nodes[0]) == 1, 600)
    cue.unlink()
    outputs_of(*nodes)
    train(config, tmp_path / "alone", *common)
    assert difference(tmp_path / "alone", out) < 1e-5
    assert [row["epoch"] for row in read_metrics(out)] == list(range(1, 31))
    assert not any(SECRET.encode() in path.read_bytes() for path in out.iterdir() if path.is_file())
