/* configs/protocols/raft-election.toml for spin. Time is discrete, and each of a node's steps is atomic. */

#ifndef TERMS
#define TERMS 3
#endif
#define N 3
#define NEVER 255
#define FOLLOWER 0
#define CANDIDATE 1
#define LEADER 2

mtype = { request, vote, heartbeat };
/* From node i to node j is wire[i * N + j]. Of its messages, so many have arrived. */
chan wire[N * N] = [4] of { mtype, byte };
byte arrived[N * N];
byte timer[N] = NEVER;
byte leads[N];
byte started;

inline transmit(to, kind) {
  if
  :: wire[_pid * N + to] ! kind, term
  :: skip
  fi
}

inline broadcast(kind) {
  transmit(((_pid + 1) % N), kind);
  transmit(((_pid + 2) % N), kind)
}

inline wait_again() {
  if
  :: role != LEADER && term < TERMS -> if :: timer[_pid] = 2 :: timer[_pid] = 3 :: timer[_pid] = 4 fi
  :: else -> timer[_pid] = NEVER
  fi
}

inline count_vote() {
  votes++;
  if
  :: votes > N / 2 ->
    role = LEADER;
    leads[_pid] = term;
    assert(leads[(_pid + 1) % N] != term && leads[(_pid + 2) % N] != term);
    broadcast(heartbeat)
  :: else
  fi
}

inline take(peer) {
  arrived[peer * N + _pid]--;
  wire[peer * N + _pid] ? sort, its_term;
  if
  :: its_term > term -> term = its_term; role = FOLLOWER; has_voted = false; votes = 0
  :: else
  fi;
  if
  :: its_term == term && sort == request && (!has_voted || BUG && role == FOLLOWER) -> has_voted = true; transmit(peer, vote)
  :: its_term == term && sort == vote && role == CANDIDATE -> count_vote()
  :: its_term == term && sort == heartbeat && role == CANDIDATE -> role = FOLLOWER; votes = 0
  :: else
  fi;
  sort = 0;
  its_term = 0
}

active [N] proctype node() {
  byte term, role, votes, its_term;
  bool has_voted;
  mtype sort;
  atomic { wait_again(); started++ }
end:
  do
  :: atomic {
      started == N && timer[_pid] == 0 ->
      term++; role = CANDIDATE; has_voted = true; votes = 0;
      broadcast(request);
      count_vote();
      wait_again()
    }
  :: atomic { arrived[((_pid + 1) % N) * N + _pid] > 0 -> take(((_pid + 1) % N)); wait_again() }
  :: atomic { arrived[((_pid + 2) % N) * N + _pid] > 0 -> take(((_pid + 2) % N)); wait_again() }
  od
}

active proctype clock() {
  byte i;
end:
  do
  :: d_step {
      started == N && timer[0] && timer[1] && timer[2] &&
      !(arrived[1] || arrived[2] || arrived[3] || arrived[5] || arrived[6] || arrived[7]) ->
      for (i : 0 .. N * N - 1) { arrived[i] = len(wire[i]) }
      for (i : 0 .. N - 1) { timer[i] = (timer[i] == NEVER -> NEVER : timer[i] - 1) }
      i = 0
    }
  od
}
