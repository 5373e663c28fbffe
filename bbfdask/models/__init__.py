"""Statistical models: arrays in, arrays out."""

import numpy as np

Arrays = dict[str, np.ndarray]
