// The compiler's headers define every member, whichever release added it.
#include <string>

template class std::basic_string<char>;
template class std::basic_string<wchar_t>;
