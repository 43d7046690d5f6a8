/* What tryst needs of Lua's private structures. internals.rs declares the functions that Rust calls,
   and patches.h puts the others in place of Lua's own. */

#include <string.h>

#include "ldo.h"
#include "lgc.h"
#include "lstate.h"
#include "ltable.h"

/* Breaking in */

/* Lua's own first makes room on the stack, so a script near the limit would overflow earlier whenever a
   hook ran. tryst's hooks take no slot. */
void tryst_call_hook(lua_State *L, int event, int line, int first, int count) {
  lua_Hook hook = L->hook;
  CallInfo *frame = L->ci;
  UNUSED(event), UNUSED(line), UNUSED(first), UNUSED(count);
  if (hook == NULL || !L->allowhook) return;
  frame->callstatus |= CIST_HOOKED;
  hook(L, NULL);
  frame->callstatus &= ~CIST_HOOKED;
}

/* Has the hook called at the next instruction. lua_sethook marks every frame, which takes longer than
   the time between two nudges if there are a million. */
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

/* Lua gives this error to no message handler. */
void tryst_break(lua_State *L) { luaD_throw(L, LUA_ERRMEM); }

/* A stack that has overflowed has some spare slots until the error is caught. If the collector took
   them back sooner, a script could count when it ran. */
void tryst_shrink_stack(lua_State *L) {
  if (stacksize(L) <= LUAI_MAXSTACK) luaD_shrinkstack(L);
}

/* Tables */

/* Bits that Lua leaves free, in a table's `flags` and in its `marked`. */
#define IS_INDEXED (1 << 6)
#define HAD_GUARD (1 << TESTBIT)

/* These are in index.rs. */
void tryst_index_key(lua_State *L, Table *table, const TValue *key, const char *text, size_t length);
void tryst_drop_index(lua_State *L, Table *table);

/* Sees every assignment to a key that has no value. */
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

void tryst_copy_top(lua_State *L, TValue *copy) { *copy = *s2v(L->top.p - 1); }

/* Pushes a key if the table has it. It must be no string, and may have been collected. */
int tryst_push_key(lua_State *L, Table *table, const TValue *key) {
  if (isempty(luaH_get(table, key))) return 0;
  setobj2s(L, L->top.p, key);
  L->top.p++;
  return 1;
}

/* Memory */

/* Tells `add` of every object: where its block begins, and about how many bytes it owns. */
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
