"""Runs a SimPy model of the gallery.

`run.py MODEL` prints its events under the fixed draws of `draws.lua`, as `MODEL.txt` keeps them.
`run.py MODEL HORIZON` prints the seconds that it takes, with random draws and no output.
"""

import random
import runpy
import sys
import time
import tomllib
from pathlib import Path

import simpy  # noqa: F401 (so that loading it is not timed)

HERE = Path(__file__).parent


class FixedDraws:
    def __init__(self, index):
        self.index, self.states = index, {}

    def unit(self, key):
        key = round(key * 10)
        state = self.states.get(key, 1234567 * (key + 1) + 7654321 * self.index) * 48271 % 2147483647
        self.states[key] = state
        return state / 2147483647

    def expovariate(self, rate):
        return 2 / rate * self.unit(1 / rate)

    def uniform(self, low, high):
        return low + (high - low) * self.unit(1000 + low)

    def randint(self, low, high):
        return low + int((high - low + 1) * self.unit(2000 + low))


model = HERE / f"{sys.argv.pop(1)}.py"
if sys.argv[1:]:
    began = time.perf_counter()
    runpy.run_path(str(model), {"print": lambda *_: None})
    print(time.perf_counter() - began)
else:
    twin = tomllib.loads((HERE / f"../../configs/gallery/{model.stem}.toml").read_text())
    sys.argv.append(twin["params"]["horizon"])
    draws, random.Random = FixedDraws(0), FixedDraws
    random.expovariate, random.uniform, random.randint = draws.expovariate, draws.uniform, draws.randint
    runpy.run_path(str(model), {"print": lambda now, *rest: print(f"{now:.7f}", *rest)})
