// From gcc 14, an exception that escapes a noexcept function leads here.
#include <cxxabi.h>
#include <exception>

extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  // Catching it lets the terminate handler say what it was.
  if (exception) __cxxabiv1::__cxa_begin_catch(exception);
  std::terminate();
}
