/* What each of Lua's instructions does to a register, from which snapshot/liveness.rs finds the variables that a
   function will never read again. When in doubt an instruction reads, and does not write. */

enum { TRYST_LEAVES, TRYST_READS, TRYST_WRITES };

/* If the instruction before `position` is a call: its first register. Otherwise 0. */
int tryst_registers_below_call(const Proto *prototype, int position) {
  if (position == 0 || GET_OPCODE(prototype->code[position - 1]) != OP_CALL) return 0;
  return GETARG_A(prototype->code[position - 1]);
}

/* Sets the positions that can follow an instruction, with -1 for none. */
void tryst_following(const Proto *prototype, int position, int following[2]) {
  Instruction i = prototype->code[position];
  following[0] = position + 1;
  following[1] = -1;
  switch (GET_OPCODE(i)) {
    case OP_JMP: following[0] += GETARG_sJ(i); break;
    case OP_LFALSESKIP: following[0]++; break;
    case OP_RETURN: case OP_RETURN0: case OP_RETURN1: following[0] = -1; break;
    case OP_FORLOOP: case OP_TFORLOOP: following[1] = position + 1 - GETARG_Bx(i); break;
    case OP_FORPREP: following[1] = position + 2 + GETARG_Bx(i); break;
    case OP_TFORPREP: following[0] += GETARG_Bx(i); break;
    default: if (testTMode(GET_OPCODE(i))) following[1] = position + 2;
  }
}

static int tryst_reads(const Proto *prototype, Instruction i, int r) {
  int a = GETARG_A(i), b = getarg(i, POS_B, SIZE_B), c = getarg(i, POS_C, SIZE_C);
  int reads_c = r == c && !getarg(i, POS_k, 1);
  OpCode op = GET_OPCODE(i);
  if (OP_ADDI <= op && op <= OP_SHLI) return r == b;
  if (OP_ADD <= op && op <= OP_SHR) return r == b || r == c;
  switch (op) {
    case OP_LOADI: case OP_LOADF: case OP_LOADK: case OP_LOADKX: case OP_LOADFALSE: case OP_LFALSESKIP:
    case OP_LOADTRUE: case OP_LOADNIL: case OP_GETUPVAL: case OP_GETTABUP: case OP_NEWTABLE: case OP_JMP:
    case OP_RETURN0: case OP_VARARG: case OP_VARARGPREP: case OP_EXTRAARG:
    /* The arithmetic before these has read their operands. What `OP_CLOSE` closes is kept in any case. */
    case OP_MMBIN: case OP_MMBINI: case OP_MMBINK: case OP_CLOSE:
      return 0;
    case OP_MOVE: case OP_GETI: case OP_GETFIELD: case OP_UNM: case OP_BNOT: case OP_NOT: case OP_LEN: case OP_TESTSET:
      return r == b;
    case OP_SETUPVAL: case OP_TBC: case OP_EQK: case OP_EQI: case OP_LTI: case OP_LEI: case OP_GTI: case OP_GEI:
    case OP_TEST: case OP_RETURN1:
      return r == a;
    case OP_EQ: case OP_LT: case OP_LE: return r == a || r == b;
    case OP_GETTABLE: return r == b || r == c;
    case OP_SETTABUP: return reads_c;
    case OP_SETTABLE: return r == a || r == b || reads_c;
    case OP_SETI: case OP_SETFIELD: return r == a || reads_c;
    case OP_SELF: return r == b || reads_c;
    case OP_CONCAT: return a <= r && r < a + b;
    case OP_CLOSURE: {
      const Proto *inner = prototype->p[GETARG_Bx(i)];
      for (int upvalue = 0; upvalue < inner->sizeupvalues; upvalue++)
        if (inner->upvalues[upvalue].instack && inner->upvalues[upvalue].idx == r) return 1;
      return 0;
    }
    case OP_FORLOOP: case OP_FORPREP: return a <= r && r <= a + 2;
    case OP_TFORPREP: case OP_TFORCALL: return a <= r && r <= a + 3;
    case OP_TFORLOOP: return r == a + 4;
    case OP_CALL: case OP_TAILCALL: return a <= r && (b == 0 || r < a + b);
    case OP_RETURN: return a <= r && (b == 0 || r < a + b - 1);
    case OP_SETLIST: return a <= r && (b == 0 || r <= a + b);
    default: return 1;
  }
}

static int tryst_writes(Instruction i, int r) {
  int a = GETARG_A(i), b = getarg(i, POS_B, SIZE_B), c = getarg(i, POS_C, SIZE_C);
  switch (GET_OPCODE(i)) {
    case OP_LOADNIL: return a <= r && r <= a + b;
    case OP_CALL: return a <= r && r < a + c - 1;
    case OP_TFORCALL: return a + 4 <= r && r < a + 4 + c;
    /* These set their register only on some ways out, or not at all. */
    case OP_TESTSET: case OP_FORLOOP: case OP_FORPREP: case OP_TFORLOOP: case OP_TAILCALL: case OP_VARARG:
    case OP_VARARGPREP:
      return 0;
    default: return r == a && testAMode(GET_OPCODE(i));
  }
}

/* An instruction that does both reads first. */
int tryst_effect(const Proto *prototype, int position, int r) {
  Instruction i = prototype->code[position];
  return tryst_reads(prototype, i, r) ? TRYST_READS : tryst_writes(i, r) ? TRYST_WRITES : TRYST_LEAVES;
}
