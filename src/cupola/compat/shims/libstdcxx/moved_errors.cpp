// gcc 9 added these. A copy shares the message, so it serves as a move.
#include <stdexcept>

std::logic_error::logic_error(logic_error&& other) noexcept : logic_error(other) {}
std::runtime_error::runtime_error(runtime_error&& other) noexcept : runtime_error(other) {}
