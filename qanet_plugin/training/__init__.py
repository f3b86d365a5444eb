"""The trainer and its parts: optimisers, schedule, moving average, checkpoints, evaluation."""
