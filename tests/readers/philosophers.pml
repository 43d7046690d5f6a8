/* configs/philosophers-untimed.toml. Define N, and CURED as 0 or 1. */
chan hand[2 * N] = [0] of { bit };
chan greet = [0] of { bit };

active [N] proctype philosopher() {
  byte left = 2 * _pid, right = 2 * ((_pid + 1) % N) + 1;
  byte first = left, second = right;
  if :: CURED && _pid == 0 -> first = right; second = left :: else fi;
  if :: _pid > 0 -> greet!1 :: else fi;
  hand[first]!1; hand[second]!1; hand[first]!0; hand[second]!0
}

active [N] proctype fork() {
  byte own = 2 * (_pid - N);
end:
  do
  :: hand[own]?_ -> hand[own]?_
  :: hand[own + 1]?_ -> hand[own + 1]?_
  od
}

active proctype waiter() {
end:
  do :: greet?_ od
}
