"""From NumPy through BQN to a plot: python smoothing.py [PICTURE]"""

import sys

import numpy as np
from matplotlib import pyplot

import rasher

time = np.linspace(0, 10, 5000)
noisy = np.sin(time) + np.random.default_rng(0).normal(0, 0.4, time.size)

# The mean of each window is a difference of two running sums.
moving_mean = rasher.eval("{s ← 0∾+`𝕩 ⋄ ((𝕨↓s) - (-𝕨)↓s) ÷ 𝕨}")
middles, smooth = np.asarray(moving_mean(200, time)), np.asarray(moving_mean(200, noisy))

error = rasher.eval("√(+´÷≠) ×˜ y - •math.Sin t", y=smooth, t=middles)
print(f"Root mean square error: {error:.3f}")

pyplot.plot(time, noisy, ".", markersize=1, label="samples")
pyplot.plot(middles, smooth, linewidth=2, label="moving mean")
pyplot.legend()
if len(sys.argv) > 1:
    pyplot.savefig(sys.argv[1])
else:
    pyplot.show()
