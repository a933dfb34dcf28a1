// From gcc 13, the library constructs std::cout by itself, and <iostream> only asks for this
// symbol. An older library waits for the first ios_base::Init, which must precede other statics.
#include <ios>

__attribute__((init_priority(101))) static std::ios_base::Init standard_streams;

namespace std {
void ios_base_library_init() {}
}
