"""The program of each further rank under `device=0,1`. Arguments: device, threads, rank, rank count, address."""

import os
import sys

import torch

from lookonce.errors import LookonceError
from lookonce.training.distributed.processes import is_lost_rank, joined
from lookonce.training.trainer import Trainer


def main() -> int:
    device, threads, rank, count, meeting = sys.argv[1:]
    if device.startswith("cuda"):
        torch.cuda.set_device(device)
    print("started", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe any more, and NCCL may be talkative
    try:
        with joined(device, int(threads) or None, int(rank), int(count), int(count), meeting) as ranks:
            Trainer(ranks.from_leader(None), ranks, {}).run()  # type: ignore[arg-type]
    except KeyboardInterrupt:
        return 130
    except LookonceError as error:
        print(f"Rank {rank}: {error}", file=sys.stderr)
        return 1
    except RuntimeError as error:
        if not is_lost_rank(error):  # that one is the leader's to report
            raise
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
