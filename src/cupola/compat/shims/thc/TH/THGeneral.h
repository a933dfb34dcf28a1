// TH's error reports and small macros. An error reaches Python as a RuntimeError.
#pragma once
#include <c10/util/Exception.h>
#include <c10/util/Half.h>

#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

namespace cupola_thc {

[[noreturn]] inline void fail(const char* file, int line, const std::string& message) {
  C10_THROW_ERROR(Error, c10::str(message, " at ", file, ":", line));
}

inline std::string printed(const char* format = "", ...) {
  char text[2048];
  va_list values;
  va_start(values, format);
  vsnprintf(text, sizeof text, format, values);
  va_end(values);
  return text;
}

template <class... Values>
void check_argument(const char* file, int line, bool is_valid, int position, Values... message) {
  if (!is_valid) fail(file, line, c10::str("invalid argument ", position, ": ", printed(message...)));
}

}  // namespace cupola_thc

#define THError(...) ::cupola_thc::fail(__FILE__, __LINE__, ::cupola_thc::printed(__VA_ARGS__))
#define THArgCheck(...) ::cupola_thc::check_argument(__FILE__, __LINE__, __VA_ARGS__)
#define THArgError(...) THArgCheck(false, __VA_ARGS__)
#define THAssertMsg(condition, ...) \
  ((condition) ? void() : ::cupola_thc::fail(__FILE__, __LINE__, \
      "Assertion `" #condition "' failed. " + ::cupola_thc::printed(__VA_ARGS__)))
#define THAssert(condition) THAssertMsg(condition, "")

#define THMin(a, b) ((a) < (b) ? (a) : (b))
#define THMax(a, b) ((a) > (b) ? (a) : (b))

using THHalf = c10::Half;
