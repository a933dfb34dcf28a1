// From gcc 13, use_facet() goes through this template, and so does <regex>.
#include <locale>

#define FACET(...) template const std::__VA_ARGS__* std::__try_use_facet(const std::locale&) noexcept
FACET(ctype<char>);
FACET(ctype<wchar_t>);
FACET(codecvt<char, char, std::mbstate_t>);
FACET(codecvt<wchar_t, char, std::mbstate_t>);
FACET(collate<char>);
FACET(numpunct<char>);
FACET(num_get<char>);
FACET(num_put<char>);
FACET(time_put<char>);
