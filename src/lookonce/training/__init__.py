"""Training: the only part that needs torch.

`launch` has `setup/` (or `runs/resuming`) settle a `Job`, which a `Trainer` runs on each rank. The work is done by the
`TrainingLoop`, which minimises an `Objective`. Validation, checkpoints and reports are callbacks of that loop.
"""
