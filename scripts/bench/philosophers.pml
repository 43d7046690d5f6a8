/* configs/philosophers-untimed.toml, cured, in a form that spares spin states: a fork is a bit and not a process,
   and both are put down in one step. */
bit taken[N];

active [N] proctype philosopher() {
  byte first = (_pid == 0 -> 1 : _pid), second = (_pid == 0 -> 0 : (_pid + 1) % N);
  d_step { !taken[first] -> taken[first] = 1 }
  d_step { !taken[second] -> taken[second] = 1 }
  d_step { taken[first] = 0; taken[second] = 0 }
}
