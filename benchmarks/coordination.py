"""What ranks spend on keeping together, as a share of a step of 100 ms.

Real CPU ranks on loopback take steps that only sleep. Around each, they make every call that the training loop makes
besides Paddle's sum of the gradients, under the watchdog. The baseline is the same steps with none of those calls.
"""

import argparse
import gc
import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from harness import interleave, machine

STEP_SECONDS = 0.1


def measure(steps: int, repeats: int) -> None:
    from toolkit import get_config
    from toolkit.runtime import ranks, watchdog
    from toolkit.runtime.device import choose_device

    device = choose_device()
    import paddle

    from toolkit.training.monitor import Monitor
    from toolkit.training.tally import StepResult

    monitor, loss = Monitor(get_config("quickstart"), steps, device), paddle.ones([])

    def bare() -> None:
        for _ in range(steps):
            time.sleep(STEP_SECONDS)

    def coordinated() -> None:
        for _ in range(steps):
            if monitor.meet():
                monitor.synchronise()
            time.sleep(STEP_SECONDS)
            ranks.meet()
            watchdog.beat()
            monitor.record(StepResult(1, loss, loss, 0.0, []))
            if monitor.is_due():
                monitor.synchronise()

    cpu_ms = {coordinated: [], bare: []}

    def together(work):
        def timed() -> float:
            gc.collect()
            ranks.barrier()
            start, cpu_start = time.perf_counter(), time.process_time()
            work()
            cpu_ms[work].append((time.process_time() - cpu_start) * 1000 / steps)
            return (time.perf_counter() - start) * 1000 / steps

        return timed

    ranks.join()
    with watchdog.watched():
        costs = interleave({"ours": together(coordinated), "bare": together(bare)}, repeats)
    if ranks.rank() == 0:
        shares = [ours / bare - 1 for ours, bare in zip(costs["ours"], costs["bare"], strict=True)]
        spread = f"{min(shares):.2%} to {max(shares):.2%}"
        print(f"{ranks.world_size()} ranks: {statistics.median(shares):.2%} of a step ({spread})")
        ours, watching = (statistics.median(cpu_ms[work]) for work in (coordinated, bare))
        print(f"  CPU time of rank 0 in a step: {ours:.2f} ms, of which the watchdog takes {watching:.2f} ms")


def start_ranks(count: int) -> None:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count + 1)]
        master, *endpoints = (f"127.0.0.1:{server.getsockname()[1]}" for server in servers)
    common = os.environ | {
        "GLOG_minloglevel": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "PADDLE_MASTER": master,
        "PADDLE_TRAINERS_NUM": str(count),
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
    }
    own = [{"PADDLE_TRAINER_ID": str(rank), "PADDLE_CURRENT_ENDPOINT": end} for rank, end in enumerate(endpoints)]
    processes = [subprocess.Popen([sys.executable, *sys.argv], env=common | variables) for variables in own]
    if {process.wait() for process in processes} != {0}:
        sys.exit("A rank failed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if "PADDLE_TRAINER_ID" in os.environ:
        measure(options.steps, options.repeats)
    else:
        print(f"\nCoordination; {options.repeats} repeats of {options.steps} steps on {machine()}\n", flush=True)
        for count in options.ranks:
            start_ranks(count)
