// gcc 13 moved the rare cases of replace() into this function.
#include <string>

template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);
template void std::wstring::_M_replace_cold(wchar_t*, size_t, const wchar_t*, size_t, size_t);
