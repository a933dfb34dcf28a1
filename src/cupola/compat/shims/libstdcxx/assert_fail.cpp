// From gcc 12, a failed check of _GLIBCXX_ASSERTIONS calls this. gcc 15 has them on at -O0.
#include <cstdio>
#include <cstdlib>

namespace std {
void __glibcxx_assert_fail(const char* file, int line, const char* function,
                           const char* condition) noexcept {
  if (file && function && condition)
    fprintf(stderr, "%s:%d: %s: the assertion %s failed\n", file, line, function, condition);
  abort();
}
}
