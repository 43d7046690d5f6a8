/* The protocol of a rung, on three nodes in a ring. Each has one actor, and a rendezvous channel to each
 * neighbour. An actor makes up to OPERATIONS operations: plain on one channel, or a choice of both.
 * With DEPOSE, a second coordinator takes over at any point, while the first goes on.
 * Each BUG_ flag seeds a bug. `scripts/model-check.sh` runs it all. Comments name the code.
 */

#define NODES 3
#define NOBODY 255
#define COORDINATOR(epoch) (NODES + (epoch))
#define PROCESSES (NODES + 1 + DEPOSE)
#define LINK(from, to) links[(from) * PROCESSES + (to)]

/* Side 0 is the channel to the previous node, and side 1 that to the next. */
#define PEER(node, side) (((node) + 2 - (side)) % NODES)

/* `Offer`, and the `Notice` that sets its mirror: `Withdrawn`, `Waiting`, `Choosing`. */
#define NONE 0
#define FIRM 1
#define BRANCH 2

/* A survey is a chooser's two mirrors. A report is a number and a survey, and an int holds one for each node. */
#define SURVEY(n) (nodes[n].offer[0] == BRANCH -> nodes[n].mirror[0] | nodes[n].mirror[1] << 2 : 0)
#define REPORT(all, node) ((all) >> 8 * (node) & 255)
#define SEEN(all, node, side) (REPORT(all, node) >> 2 * (side) & 3)

mtype = { Command, Batch, Ack };

/* `Message`, with its epoch and its moment. The last is a decision, a notice or reports. */
chan links[PROCESSES * PROCESSES] = [5] of { mtype, bit, byte, int };

typedef Node {
  bit epoch;
  byte moment;
  byte parent = NOBODY;
  byte deficit;
  byte reports_made;
  int collected;
  bool is_ready;
  byte operations;
  byte offer[2];
  byte mirror[2];
  bool is_announced[2];
  byte transfers[2]
}

Node nodes[NODES];
/* Every batch of a rung carries this set, so one variable stands for the copies. */
byte commanded[2];
/* In etcd: the leader's term, and how many records it has stored. */
bit term;
byte stored;

/* Only the assertions read these. */
byte travelling[2];
byte at_quiescence[NODES];
bool is_over;

hidden mtype kind;
hidden byte sent_in, sent_at, k, s;
hidden int body;

inline post(from, to, what, in_epoch, at_moment, content) {
  assert(len(LINK(from, to)) < 5);
  LINK(from, to) ! what, in_epoch, at_moment, content;
  travelling[in_epoch]++
}

inline fetch(from, to) {
  LINK(from, to) ? kind, sent_in, sent_at, body;
  travelling[sent_in]--
}

/* `Director::at_quiescence` sorts reports by number, so that each node's latest wins. */
inline collect(all) {
  for (k : 0 .. NODES - 1) {
    if
#ifdef BUG_REPORTS_IN_ORDER_OF_ARRIVAL
    :: REPORT(body, k) != 0
#else
    :: REPORT(body, k) > REPORT(all, k)
#endif
       -> all = all & ~(255 << 8 * k) | REPORT(body, k) << 8 * k
    :: else
    fi
  }
}

#define own nodes[_pid]

inline tell(side, notice) {
  post(_pid, PEER(_pid, side), Batch, own.epoch, own.moment, notice);
  own.deficit++
}

/* `Kernel::meet`: each end completes the transfer on knowing that both are firm. */
inline meet(side) {
  if
  :: own.offer[side] == FIRM && own.mirror[side] == FIRM ->
     own.offer[side] = NONE; own.mirror[side] = NONE; own.is_ready = true;
     own.transfers[side]++
  :: else
  fi
}

inline offer_firmly(side) {
  own.offer[side] = FIRM;
  tell(side, FIRM);
  meet(side)
}

/* `Kernel::announce`: a partner that is firm need not know. */
inline offer_branch(side) {
  own.offer[side] = BRANCH;
  own.is_announced[side] = own.mirror[side] != FIRM;
  if
  :: own.is_announced[side] -> tell(side, BRANCH)
  :: else
  fi
}

/* `Kernel::commit` */
inline commit(side) {
  assert(own.offer[side] == BRANCH);
  if
  :: own.is_announced[1 - side] -> tell(1 - side, NONE)
  :: else
  fi;
  own.offer[1 - side] = NONE; own.is_announced[0] = false; own.is_announced[1] = false;
  offer_firmly(side)
}

/* `Engagement::received` */
inline engage(from) {
  if
  :: own.parent == NOBODY -> own.parent = from
#ifdef BUG_UNACKNOWLEDGED_BATCH
  :: else
#else
  :: else -> post(_pid, from, Ack, own.epoch, 0, 0)
#endif
  fi
}

/* The end of `Node::flush`, and `Engagement::release` */
inline release() {
  if
#ifdef BUG_RELEASE_WITH_A_DEFICIT
  :: !own.is_ready && own.parent != NOBODY ->
#else
  :: !own.is_ready && own.parent != NOBODY && own.deficit == 0 ->
#endif
     own.reports_made++;
     assert(own.reports_made < 16);
     body = (own.reports_made << 4 | SURVEY(_pid)) << 8 * _pid;
     collect(own.collected);
     post(_pid, own.parent, Ack, own.epoch, 0, own.collected);
     own.parent = NOBODY; own.collected = 0
  :: else
  fi
}

/* `Node::handle_batch` holds a batch that has overtaken this node's command. */
#ifdef BUG_BATCH_BEFORE_COMMAND
#define IS_HELD(from) false
#else
#define IS_HELD(from) (commanded[own.epoch] >> _pid & 1 && LINK(from, _pid) ? [Batch, eval(own.epoch), _, _] && \
                       !(LINK(from, _pid) ? [Batch, _, eval(own.moment), _]))
#endif

/* `Node::handle`, after `Inbox::take_buffered` has dropped what is of another epoch. */
inline handle(from) {
  d_step {
    len(LINK(from, _pid)) > 0 && !IS_HELD(from) ->
    fetch(from, _pid);
    if
#ifndef BUG_ANY_EPOCH
    :: sent_in != own.epoch
#endif
    :: else ->
       /* A deposed coordinator changes nothing on a node that has joined the next. */
       assert(sent_in == own.epoch);
       if
       :: kind == Ack -> own.deficit--; collect(own.collected)
       :: kind == Batch ->
          s = from == PEER(_pid, 1);
          own.moment = sent_at; own.mirror[s] = body;
          meet(s);
          engage(from)
       :: kind == Command ->
          /* A round is decided on the state at quiescence. */
          assert(own.epoch != term || SURVEY(_pid) == at_quiescence[_pid]);
          own.moment = sent_at;
          engage(from);
          if
          :: own.moment == 1 -> own.is_ready = true
          :: else -> s = (body -> body - 1 : own.mirror[0] != FIRM); commit(s)
          fi
       fi;
       release()
    fi
  }
}

#define OPERATE(operation) \
  d_step { own.is_ready && own.operations < OPERATIONS -> own.is_ready = false; own.operations++; operation; release() }

/* `take_part` ends the old worker, and starts one for the new epoch. */
inline restart() {
  own.epoch = term; own.moment = 0; own.parent = NOBODY; own.deficit = 0; own.reports_made = 0;
  own.collected = 0; own.is_ready = false; own.operations = 0; at_quiescence[_pid] = 0;
  for (s : 0 .. 1) { own.offer[s] = NONE; own.mirror[s] = NONE; own.is_announced[s] = false; own.transfers[s] = 0 }
}

active [NODES] proctype worker() {
  do
  :: handle(PEER(_pid, 0))
  :: handle(PEER(_pid, 1))
  :: handle(COORDINATOR(0))
  :: OPERATE(offer_branch(0); offer_branch(1))
#if DEPOSE
  :: handle(COORDINATOR(1))
  :: d_step { own.epoch != term -> restart(); skip }
#else
  :: OPERATE(offer_firmly(0))
  :: OPERATE(offer_firmly(1))
#endif
  :: d_step { own.is_ready && (!DEPOSE || own.operations == OPERATIONS) -> own.is_ready = false; release() }
  od
}

#define EPOCH (_pid - NODES)

inline assert_quiescence() {
  assert(travelling[EPOCH] == 0);
  for (k : 0 .. NODES - 1) {
    assert(!nodes[k].is_ready && nodes[k].parent == NOBODY);
    at_quiescence[k] = SURVEY(k);
    assert((REPORT(reports, k) & 15) == at_quiescence[k]);
    /* No transfer has happened at one end only, or is waiting to. */
    assert(nodes[k].transfers[1] == nodes[PEER(k, 1)].transfers[0]);
    assert(nodes[k].offer[1] != FIRM || nodes[PEER(k, 1)].offer[0] != FIRM);
    assert(!(commanded[EPOCH] >> k & 1 && moment > 1) || nodes[k].transfers[0] + nodes[k].transfers[1] > before[k]);
    before[k] = nodes[k].transfers[0] + nodes[k].transfers[1]
  }
}

/* A rung stands for a record. `Replay` skips those that were stored, and `Leadership::write` has etcd check the term. */
inline store() {
  if
#ifdef BUG_ANY_TERM
  :: moment > mark
#else
  :: moment > mark && term == EPOCH
#endif
     -> assert(moment == stored + 1); stored++
  :: else
  fi
}

inline command(node, decision) {
  post(_pid, node, Command, EPOCH, moment, decision);
  commanded[EPOCH] = commanded[EPOCH] | 1 << node;
  deficit++
}

#define IS_FREE(node) !(commanded[EPOCH] >> (node) & 1)
#define CROSSES(node) (SEEN(reports, node, 0) == BRANCH || SEEN(reports, node, 1) == BRANCH)

/* `contenders::decide`. A chooser with no chooser for a partner is decided by its own node. */
inline decide(node, side) {
  if
  :: IS_FREE(node) && SEEN(reports, node, side) == FIRM -> command(node, (CROSSES(node) -> side + 1 : 0))
  :: IS_FREE(node) && SEEN(reports, node, side) == BRANCH && IS_FREE(PEER(node, side)) ->
     command(node, side + 1);
#ifndef BUG_COMMIT_AT_ONE_END
     command(PEER(node, side), 2 - side)
#endif
  :: else
  fi
}

inline hear(from) {
  d_step { len(LINK(from, _pid)) > 0 -> fetch(from, _pid); deficit--; collect(reports); skip }
}

/* `Director` */
active [1 + DEPOSE] proctype director() {
  byte moment, deficit, mark, before[NODES];
  int reports;
  d_step { term = EPOCH | term; mark = (EPOCH -> stored : 0) };
  d_step {
    /* Each worker's `Hello`. */
    nodes[0].epoch == EPOCH && nodes[1].epoch == EPOCH && nodes[2].epoch == EPOCH ->
    moment = 1; command(0, 0); command(1, 0); command(2, 0)
  };
  do
  :: hear(0)
  :: hear(1)
  :: hear(2)
  :: d_step {
       deficit == 0 && commanded[EPOCH] != 0 ->
       if
       :: term == EPOCH -> assert_quiescence()
       :: else
       fi;
       store();
       /* With bounded operations, more rungs would be a livelock. */
       assert(moment <= 1 + NODES * OPERATIONS);
       moment++; commanded[EPOCH] = 0;
       for (k : 0 .. NODES - 1) { decide(k, 0); decide(k, 1) };
       is_over = is_over || EPOCH == DEPOSE && commanded[EPOCH] == 0
     }
  od
}

/* When nothing more can happen, the last leader has declared the end. */
active proctype referee() {
  timeout -> assert(is_over)
}
