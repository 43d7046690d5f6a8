/* Takes Lua's closures, upvalues and threads apart, and puts them together again, for checkpoints.
   snapshot/raw.rs declares these functions. None of them raises an error or lets the collector run. */

#include <limits.h>

#include "lfunc.h"
#include "lopcodes.h"

void tryst_push_raw(lua_State *L, const TValue *value) {
  setobj2s(L, L->top.p, value);
  L->top.p++;
}

/* Tables */

void tryst_table_head(Table *table, Table **metatable, unsigned *listed) {
  *metatable = table->metatable;
  *listed = luaH_realasize(table);
}

void tryst_set_table_head(Table *table, Table *metatable, int had_guard) {
  table->metatable = metatable;
  if (had_guard) table->marked |= HAD_GUARD;
  invalidateTMcache(table);
}

void tryst_set_entry(lua_State *L, Table *table, const TValue *key, TValue *value) { luaH_set(L, table, key, value); }

/* Functions */

Proto *tryst_prototype(LClosure *function) { return function->p; }

Proto *tryst_inner_prototype(Proto *outer, int position) { return position < outer->sizep ? outer->p[position] : NULL; }

UpVal **tryst_upvalues(LClosure *function, int *count) {
  *count = function->nupvalues;
  return function->upvals;
}

LClosure *tryst_new_function(lua_State *L, Proto *prototype) {
  LClosure *function = luaF_newLclosure(L, prototype->sizeupvalues);
  function->p = prototype;
  return function;
}

TValue *tryst_native_upvalues(CClosure *function, int *count, lua_CFunction *code) {
  *count = function->nupvalues;
  *code = function->f;
  return function->upvalue;
}

TValue *tryst_upvalue_value(UpVal *upvalue) { return upvalue->v.p; }

UpVal *tryst_new_upvalue(lua_State *L) {
  UpVal *upvalue = gco2upv(luaC_newobj(L, LUA_VUPVAL, sizeof(UpVal)));
  upvalue->v.p = &upvalue->u.value;
  setnilvalue(upvalue->v.p);
  return upvalue;
}

/* Threads. A slot is named by its position on the thread's stack. */

typedef struct {
  int status, size, top;
  ptrdiff_t handler;
} ThreadShape;

typedef struct {
  int function, limit, results, status, kept;
  int instruction, extra_arguments;
  lua_KFunction continuation;
  ptrdiff_t outer_handler;
  lua_KContext context;
} FrameShape;

#define POSITION(thread, slot) cast_int((slot) - (thread)->stack.p)

TValue *tryst_thread_shape(lua_State *thread, ThreadShape *shape) {
  shape->status = thread->status;
  shape->size = stacksize(thread);
  shape->top = POSITION(thread, thread->top.p);
  shape->handler = thread->errfunc;
  return s2v(thread->stack.p);
}

TValue *tryst_set_thread_shape(lua_State *thread, const ThreadShape *shape) {
  if (shape->size != stacksize(thread)) luaD_reallocstack(thread, shape->size, 0);
  thread->status = cast_byte(shape->status);
  thread->top.p = thread->stack.p + shape->top;
  thread->errfunc = shape->handler;
  return s2v(thread->stack.p);
}

/* Describes the call after `frame`, or with NULL the base of all calls. Lua leaves the fields unset that a call
   does not need, so those stay zero. */
CallInfo *tryst_next_frame(lua_State *thread, CallInfo *frame, FrameShape *shape) {
  if (frame == thread->ci) return NULL;
  frame = frame == NULL ? &thread->base_ci : frame->next;
  memset(shape, 0, sizeof *shape);
  shape->function = POSITION(thread, frame->func.p);
  shape->limit = POSITION(thread, frame->top.p);
  shape->results = frame->nresults;
  shape->status = frame->callstatus;
  if (isLua(frame)) {
    Proto *prototype = clLvalue(s2v(frame->func.p))->p;
    shape->instruction = cast_int(frame->u.l.savedpc - prototype->code);
    if (thread->status != LUA_YIELD) return frame;
    if (prototype->is_vararg) shape->extra_arguments = frame->u.l.nextraargs;
    if (GET_OPCODE(frame->u.l.savedpc[-1]) == OP_RETURN && GETARG_k(frame->u.l.savedpc[-1])) shape->kept = frame->u2.nres;
  } else if (thread->status == LUA_YIELD && frame != &thread->base_ci) {
    shape->continuation = frame->u.c.k;
    if (shape->continuation != NULL) shape->context = frame->u.c.ctx;
    if (frame->callstatus & CIST_YPCALL) {
      shape->outer_handler = frame->u.c.old_errfunc;
      shape->kept = frame->u2.funcidx;
    }
  }
  return frame;
}

/* Adds a call, or with `is_base` sets the base of all calls. Its function must be on the stack already. */
void tryst_add_frame(lua_State *thread, const FrameShape *shape, int is_base) {
  CallInfo *frame = is_base ? &thread->base_ci : luaE_extendCI(thread, 0);
  thread->ci = frame;
  frame->func.p = thread->stack.p + shape->function;
  frame->top.p = thread->stack.p + shape->limit;
  frame->nresults = (short)shape->results;
  frame->callstatus = (unsigned short)shape->status;
  frame->u2.nres = shape->kept;
  if (isLua(frame)) {
    frame->u.l.savedpc = clLvalue(s2v(frame->func.p))->p->code + shape->instruction;
    frame->u.l.trap = 0;
    frame->u.l.nextraargs = shape->extra_arguments;
  } else {
    frame->u.c.k = shape->continuation;
    frame->u.c.old_errfunc = shape->outer_handler;
    frame->u.c.ctx = shape->context;
  }
}

/* The open upvalue after `upvalue`, or with NULL the first. */
UpVal *tryst_next_open_upvalue(lua_State *thread, UpVal *upvalue, int *slot) {
  upvalue = upvalue == NULL ? thread->openupval : upvalue->u.open.next;
  if (upvalue != NULL) *slot = POSITION(thread, uplevel(upvalue));
  return upvalue;
}

UpVal *tryst_open_upvalue(lua_State *thread, int slot) { return luaF_findupval(thread, thread->stack.p + slot); }

/* The variables to be closed are a list from the last to the first, and each has its distance to the one before. A
   distance of zero marks a filler in a long gap. This gives the slot after `slot`, or with -1 the last; 0 ends it. */
int tryst_next_to_close(lua_State *thread, int slot, int *distance) {
  if (slot < 0)
    slot = POSITION(thread, thread->tbclist.p);
  else
    slot -= *distance == 0 ? USHRT_MAX : *distance;
  if (slot > 0) *distance = thread->stack.p[slot].tbclist.delta;
  return slot;
}

void tryst_add_to_close(lua_State *thread, int slot, int distance) {
  thread->stack.p[slot].tbclist.delta = (unsigned short)distance;
  if (thread->stack.p + slot > thread->tbclist.p) thread->tbclist.p = thread->stack.p + slot;
}
