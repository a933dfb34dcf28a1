// From gcc 11, exception_ptr is inline but for these two, which count references. An older library
// counts them in its copy constructor and its destructor. Those are looked up in the library itself,
// since the module may have inline ones of the same names, which call these.
#include <dlfcn.h>
#include <exception>

static void* from_library(const char* name) {
  static void* library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  return dlsym(library, name);
}

void std::exception_ptr::_M_addref() noexcept {
  static auto copy = reinterpret_cast<void (*)(void*, const void*)>(
      from_library("_ZNSt15__exception_ptr13exception_ptrC1ERKS0_"));
  alignas(exception_ptr) char never_destroyed[sizeof(exception_ptr)];
  copy(never_destroyed, this);
}

void std::exception_ptr::_M_release() noexcept {
  static auto destroy = reinterpret_cast<void (*)(void*)>(
      from_library("_ZNSt15__exception_ptr13exception_ptrD1Ev"));
  destroy(this);
}

// Were the module loaded with a newer library, that one's copy constructor must not call these.
__asm__(".hidden _ZNSt15__exception_ptr13exception_ptr9_M_addrefEv");
__asm__(".hidden _ZNSt15__exception_ptr13exception_ptr10_M_releaseEv");
