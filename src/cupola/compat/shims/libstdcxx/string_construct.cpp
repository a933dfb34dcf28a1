// gcc 15 copies strings through this template.
#include <string>

template void std::string::_M_construct<false>(const char*, size_t);
template void std::string::_M_construct<true>(const char*, size_t);
template void std::wstring::_M_construct<false>(const wchar_t*, size_t);
template void std::wstring::_M_construct<true>(const wchar_t*, size_t);
