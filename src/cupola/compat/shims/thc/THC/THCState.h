// THC's state is now spread over torch's own globals, so this one holds nothing.
#pragma once

struct THCState {};

namespace cupola_thc {
inline THCState the_state;
}
