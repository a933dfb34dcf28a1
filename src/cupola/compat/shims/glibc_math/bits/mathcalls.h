// glibc reads this once for each floating type. Under these names it only declares sin again.
#pragma GCC system_header
#define rsqrt sin
#define sinpi sin
#define cospi sin
#include_next <bits/mathcalls.h>
#undef rsqrt
#undef sinpi
#undef cospi
