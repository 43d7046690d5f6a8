/* counter.toml. Define N, and CURED as 0 or 1. */
chan read[N] = [0] of { byte };
chan write[N] = [0] of { byte };

active [N] proctype client() {
  byte seen;
  read[_pid]?seen; write[_pid]!seen + 1
}

active proctype counter() {
  byte count, writes, who;
  do
  :: writes == N -> break
  :: else ->
    if
    :: read[0]!count -> who = 0
    :: read[1]!count -> who = 1
    :: write[0]?count -> writes++; who = N
    :: write[1]?count -> writes++; who = N
    fi;
    if :: CURED && who < N -> write[who]?count; writes++ :: else fi
  od;
  assert(count == N)
}
