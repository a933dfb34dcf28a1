// The whole class is not instantiated, since the library must keep its one empty string.
#undef _GLIBCXX_USE_CXX11_ABI
#define _GLIBCXX_USE_CXX11_ABI 0
#include <string>

template char* std::string::data();
template std::string::operator std::string_view() const;
template std::string_view std::string::_S_to_string_view(std::string_view);
template std::string::__sv_wrapper::__sv_wrapper(std::string_view);
template std::string::basic_string(__sv_wrapper, const std::allocator<char>&);
#if _GLIBCXX_RELEASE >= 11
template void std::string::reserve();
#endif
