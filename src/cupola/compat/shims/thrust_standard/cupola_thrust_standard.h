#pragma once
#include <thrust/detail/config.h>

#include <cuda/std/limits>
#include <cuda/std/optional>
#include <cuda/std/type_traits>

THRUST_NAMESPACE_BEGIN
using ::cuda::std::make_optional;
using ::cuda::std::nullopt;
using ::cuda::std::nullopt_t;
using ::cuda::std::numeric_limits;
using ::cuda::std::optional;
using ::cuda::std::remove_cvref;
using ::cuda::std::remove_cvref_t;
using ::cuda::std::void_t;
THRUST_NAMESPACE_END
