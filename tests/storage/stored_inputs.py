"""The inputs behind the samples that releases 0.2 and 0.3 left in tests/stored."""

import numpy as np

NAMES = ["cat", "猫", "a|b"]
TARGET = np.arange(48) % 3
LOGITS = np.sin(np.arange(144.0).reshape(48, 3) ** 2).astype(np.float32) + np.eye(3)[TARGET]
GROUP = np.arange(48) // 3
