/* The C functions that need Lua's private structures. internals.rs declares those that Rust calls,
   and patches.h puts the others in place of Lua's own. */

#include <stddef.h>
#include <string.h>

#include "ldo.h"
#include "lgc.h"
#include "lstate.h"
#include "ltable.h"

/* The layouts that internals.rs repeats. */

_Static_assert(sizeof(StackValue) == sizeof(TValue) && offsetof(TValue, tt_) == 8, "TaggedValue is out of date");
_Static_assert(offsetof(lua_State, status) == sizeof(void *) + 2 && offsetof(lua_State, top) == sizeof(void *) + 8 &&
                   offsetof(lua_State, l_G) == 2 * sizeof(void *) + 8 &&
                   offsetof(lua_State, ci) == 3 * sizeof(void *) + 8,
               "ThreadHead is out of date");
_Static_assert(offsetof(CallInfo, func) == 0 && offsetof(CallInfo, top) == sizeof(void *) &&
                   offsetof(CallInfo, previous) == 2 * sizeof(void *),
               "FrameHead is out of date");
_Static_assert(offsetof(global_State, ud) == sizeof(void *), "GlobalHead is out of date");
_Static_assert(LUA_VNUMINT == 3, "INTEGER_TAG is out of date");

/* Preempting a script */

/* Replaces luaD_hook, which first makes room on the stack. A script near the stack's limit would then
   overflow earlier whenever a hook happened to run. tryst's hooks use no slot. */
void tryst_call_hook(lua_State *L, int event, int line, int first, int count) {
  lua_Hook hook = L->hook;
  CallInfo *frame = L->ci;
  UNUSED(event), UNUSED(line), UNUSED(first), UNUSED(count);
  if (hook == NULL || !L->allowhook) return;
  frame->callstatus |= CIST_HOOKED;
  hook(L, NULL);
  frame->callstatus &= ~CIST_HOOKED;
}

/* Like lua_sethook, but it marks only the innermost frames. Marking a million would take longer than the
   time between two signals. */
void tryst_hook_soon(lua_State *L, lua_Hook hook) {
  int unmarked = 16;
  CallInfo *frame;
  L->hook = hook;
  L->basehookcount = L->hookcount = 1;
  L->hookmask = 1 << 3; /* LUA_MASKCOUNT, which lua.h defines further on. */
  for (frame = L->ci; frame != NULL && unmarked > 0; frame = frame->previous) {
    if (isLua(frame)) {
      frame->u.l.trap = 1;
      unmarked--;
    }
  }
}

/* It poses as a memory error, because Lua gives those to no message handler. */
void tryst_abort(lua_State *L) { luaD_throw(L, LUA_ERRMEM); }

/* A stack that has overflowed has some spare slots until the error is caught. If the collector took
   them back sooner, a script could tell when the collector ran. */
void tryst_shrink_stack(lua_State *L) {
  if (stacksize(L) <= LUAI_MAXSTACK) luaD_shrinkstack(L);
}

/* Tables */

/* Bits that Lua leaves free, in a table's `flags` and in its `marked`. */
#define IS_INDEXED (1 << 6)
#define HAD_GUARD (1 << TESTBIT)

/* These are in traversal.rs. */
void tryst_index_key(lua_State *L, Table *table, const TValue *key, const char *text, size_t length);
void tryst_drop_index(lua_State *L, Table *table);

/* Called for every assignment to a key that has no value yet. It remembers `when = nil`, which must close
   a branch of a choice, and keeps the table's index of keys complete. */
static inline void note_key(lua_State *L, Table *table, const TValue *key, const TValue *value) {
  if (ttisshrstring(key) && tsvalue(key)->shrlen == 4 && memcmp(getstr(tsvalue(key)), "when", 4) == 0)
    table->marked |= HAD_GUARD;
  if (l_unlikely(table->flags & IS_INDEXED) && !ttisnil(value)) {
    if (ttisstring(key))
      tryst_index_key(L, table, key, getstr(tsvalue(key)), tsslen(tsvalue(key)));
    else
      tryst_index_key(L, table, key, NULL, 0);
  }
}

void tryst_finish_set(lua_State *L, Table *table, const TValue *key, const TValue *slot, TValue *value) {
  note_key(L, table, key, value);
  luaH_finishset(L, table, key, slot, value);
}

void tryst_set(lua_State *L, Table *table, const TValue *key, TValue *value) {
  note_key(L, table, key, value);
  luaH_set(L, table, key, value);
}

void tryst_set_integer(lua_State *L, Table *table, lua_Integer integer, TValue *value) {
  TValue key;
  setivalue(&key, integer);
  note_key(L, table, &key, value);
  luaH_setint(L, table, integer, value);
}

void tryst_free_table(lua_State *L, Table *table) {
  if (table->flags & IS_INDEXED) tryst_drop_index(L, table);
  luaH_free(L, table);
}

int tryst_had_guard(const Table *table) { return (table->marked & HAD_GUARD) != 0; }

int tryst_is_indexed(const Table *table) { return (table->flags & IS_INDEXED) != 0; }

void tryst_set_indexed(Table *table, int is_indexed) {
  table->flags = cast_byte(is_indexed ? table->flags | IS_INDEXED : table->flags & ~IS_INDEXED);
}

size_t tryst_slots(const Table *table) { return (size_t)luaH_realasize(table) + allocsizenode(table); }

/* lua_next finds its place by the previous key, and raises an error if that key is gone. This goes by
   position, so it cannot fail whatever happens to the table between two calls. */
int tryst_push_entry(lua_State *L, Table *table, unsigned *position) {
  unsigned listed = luaH_realasize(table), end = listed + allocsizenode(table), at;
  for (at = *position; at < end; at++) {
    const TValue *value = at < listed ? &table->array[at] : gval(gnode(table, at - listed));
    if (isempty(value)) continue;
    if (at < listed) {
      setivalue(s2v(L->top.p), (lua_Integer)at + 1);
    } else {
      getnodekey(L, s2v(L->top.p), gnode(table, at - listed));
    }
    setobj2s(L, L->top.p + 1, value);
    L->top.p += 2;
    *position = at + 1;
    return 1;
  }
  return 0;
}

int tryst_push_key(lua_State *L, Table *table, const TValue *key) {
  if (isempty(luaH_get(table, key))) return 0;
  setobj2s(L, L->top.p, key);
  L->top.p++;
  return 1;
}

/* Memory */

/* Each cycle of the collector marks all of Lua's and tryst's libraries. In a small heap that is most of
   its work, so no cycle begins below this size. */
#define SMALLEST_COLLECTED_HEAP (512 * 1024)

int tryst_skips_cycle(lua_State *L) {
  global_State *g = G(L);
  l_mem excess = (l_mem)gettotalbytes(g) - SMALLEST_COLLECTED_HEAP;
  if (g->gcstate != GCSpause || excess >= 0) return 0;
  luaE_setdebt(g, excess);
  return 1;
}

void tryst_weigh_objects(lua_State *L, void (*add)(void *, const void *, size_t), void *sums) {
  GCObject *object;
  for (object = G(L)->allgc; object != NULL; object = object->next) {
    switch (novariant(object->tt)) {
      case LUA_TSTRING:
        add(sums, object, sizeof(TString) + tsslen(gco2ts(object)));
        break;
      case LUA_TTABLE:
        add(sums, object, sizeof(Table) + tryst_slots(gco2t(object)) * sizeof(Node));
        break;
      case LUA_TTHREAD:
        add(sums, (char *)object - LUA_EXTRASPACE, sizeof(lua_State) + stacksize(gco2th(object)) * sizeof(Node));
        break;
      default:
        add(sums, object, sizeof(UpVal));
    }
  }
}

/* How many results the innermost call is to give, or LUA_MULTRET. */
int tryst_wanted_results(const lua_State *thread) { return thread->ci->nresults; }
