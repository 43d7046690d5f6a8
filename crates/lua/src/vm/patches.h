/* Redirects those of Lua's functions that could differ from run to run, or that tryst must hear of.

   Every file of Lua includes this. Each first defines a macro of its own name, such as lgc_c, so a
   function can be renamed for its callers alone. The replacements are in internals.h and patches.rs. */

/* Lua would take these from the clock and from addresses. */
#define luai_makeseed(L) 0x7279u
#define l_randomizePivot() 0x9e3779b9u

/* The length of a table, and assignments to new keys. */
#if defined(lapi_c) || defined(lvm_c)
#define luaH_getn tryst_border
#define luaH_finishset tryst_finish_set
#define luaH_set tryst_set
#define luaH_setint tryst_set_integer
#endif

#if defined(ldebug_c)
#define luaD_hook tryst_call_hook
#endif

/* The address that tostring and %p show. */
#if defined(lauxlib_c) || defined(lstrlib_c)
#define lua_topointer tryst_identity
#endif

#if defined(lgc_c)
#define luaT_gettm tryst_collector_method
#define luaH_free tryst_free_table
#define luaD_shrinkstack tryst_shrink_stack
#else
#define luaC_step tryst_collector_step
#endif

#if defined(lparser_c)
#define luaX_setinput tryst_set_input
#endif

/* Lua reads this limit at each nested C call, which lets tryst watch the depth. See runtime/nesting.rs. */
#define TRYST_DEEPEST 300
#if defined(ldo_c)
void tryst_nest(unsigned depth, unsigned deepest);
#define LUAI_MAXCCALLS (getCcalls(L) < 100 ? (void)0 : tryst_nest(getCcalls(L), TRYST_DEEPEST), TRYST_DEEPEST)
#else
#define LUAI_MAXCCALLS TRYST_DEEPEST
#endif

/* The platforms' maths libraries differ in their last digits. */
double tryst_pow(double, double);
#define luai_numpow(L, a, b) ((void)L, (b) == 2 ? (a) * (a) : tryst_pow(a, b))

#if defined(lmathlib_c)
#include <math.h>
double tryst_sin(double), tryst_cos(double), tryst_tan(double), tryst_asin(double), tryst_acos(double),
    tryst_atan2(double, double), tryst_sinh(double), tryst_cosh(double), tryst_tanh(double),
    tryst_exp(double), tryst_log(double), tryst_log2(double), tryst_log10(double);
#define sin tryst_sin
#define cos tryst_cos
#define tan tryst_tan
#define asin tryst_asin
#define acos tryst_acos
#define atan2 tryst_atan2
#define sinh tryst_sinh
#define cosh tryst_cosh
#define tanh tryst_tanh
#define exp tryst_exp
#define log tryst_log
#define log2 tryst_log2
#define log10 tryst_log10
#define pow tryst_pow
#endif

/* One file of Lua has to compile internals.h. In this one, nothing that internals.h calls is renamed. */
#if defined(lstate_c)
#include "internals.h"
#include "objects.h"
#include "liveness.h"
#endif
