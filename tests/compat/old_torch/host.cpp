// Uses, at once, what torch has removed from the side of the CPU. `answer` lists what is wrong.
#include <ATen/ATen.h>
#include <ATen/Half.h>
#include <ATen/Type.h>
#include <TH/TH.h>
#include <c10/util/variant.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/csrc/jit/custom_operator.h>
#include <torch/csrc/utils/auto_gil.h>

static std::string wrong;
#define EXPECT(...) if (!(__VA_ARGS__)) wrong += #__VA_ARGS__ "; "
#define EXPECT_ERROR(statement, text) \
  try { statement; wrong += #statement "; "; } \
  catch (const c10::Error& error) { EXPECT(strstr(error.what(), text)); }

#define WIDTH_OF(TYPE) [&] { switch (TYPE) { \
    AT_PRIVATE_CASE_TYPE(at::ScalarType::Double, double, [] { return int(sizeof(scalar_t)); }) \
    default: return 0; } }()

CAFFE2_API int64_t twice(int64_t number) { return 2 * number; }
static auto registered = torch::jit::RegisterOperators("old::twice", &twice);

static void macros(const at::Tensor& x) {
  size_t width = 0;
  AT_DISPATCH_FLOATING_TYPES(x.type(), "width", [&] { width = sizeof(scalar_t); });
  EXPECT(width == 8);
  AT_DISPATCH_ALL_TYPES_AND_HALF(at::kHalf, "width", [&] { width = sizeof(scalar_t); });
  EXPECT(width == 2);
  EXPECT(WIDTH_OF(x.scalar_type()) == 8);
  AT_CHECK(x.dim() == 2, "holds");
  CHECK_EQ(x.dim(), 2) << "holds";
  AT_ASSERTM(x.dim() == 2, "holds, with no semicolon")
  EXPECT_ERROR(AT_CHECK(x.dim() == 1, "has ", x.dim()), "has 2");
  EXPECT_ERROR(AT_ASSERTM(x.dim() == 1, "has ", x.dim()), "has 2");
  EXPECT_ERROR(AT_INDEX_ERROR("at ", 7), "at 7");
}

static void th() {
  THArgCheck(true, 1, "holds");
  THAssert(THMin(2, 3) + THMax(2, 3) == 5);
  EXPECT_ERROR(THError("%d and %s", 1, "two"), "1 and two");
  EXPECT_ERROR(THArgCheck(false, 3, "is %.1f", 0.5), "invalid argument 3: is 0.5");
  EXPECT_ERROR(THAssert(1 % 2 == 0), "1 % 2 == 0");

  // The matrix is [[1, 3, 5], [2, 4, 6]], with a gap after each column.
  float a[] = {1, 2, -1, 3, 4, -1, 5, 6, -1}, b[] = {1, 10, 100};
  std::vector<float> c = {NAN, NAN};
  THFloatBlas_gemm('n', 't', 2, 1, 3, 2, a, 3, b, 1, 0, c.data(), 2);
  EXPECT(c == std::vector<float>{1062, 1284});
  THFloatBlas_gemv('n', 2, 3, 1, a, 3, b, 1, -1, c.data(), 1);
  EXPECT(c == std::vector<float>{-531, -642});
  c = {0, 7, 0, 7, 0};
  THFloatBlas_gemv('t', 2, 3, 1, a, 3, b, 2, 0, c.data(), 2);
  EXPECT(c == std::vector<float>{201, 7, 403, 7, 605});
}

static void names(const at::Tensor& x) {
  const at::Type& type = x.type();
  EXPECT(type.scalarType() == at::kDouble);
  EXPECT(x.to(at::kInt).toType(x.type()).scalar_type() == at::kDouble);
  EXPECT(x.is_variable() && &torch::autograd::as_variable_ref(x) == &x);
  EXPECT(*c10::guts::make_unique<int>(3) + *torch::make_unique<int>(4) == 7);
  EXPECT(c10::get<int>(c10::variant<char, int>(5)) == 5);
  EXPECT(c10::Dispatcher::singleton().findSchemaOrThrow("old::twice", "")
             .typed<int64_t(int64_t)>().call(4) == 8);
  {
    AutoNoGIL released;
    EXPECT(!PyGILState_Check());
  }
  EXPECT(c10::guts::apply(twice, std::make_tuple(3)) == 6);
  EXPECT(std::round(torch::linalg::det(x).item<double>()) == -2);
  EXPECT(at::_softmax_backward_data(x, x, 1, x)[0][0].item<double>() == -4);
  // Corners were aligned, so (-1, -1) is the middle of the first pixel.
  const auto image = x.view({1, 1, 2, 2}), corner = -at::ones({1, 1, 1, 2}, x.options());
  EXPECT(at::grid_sampler(image, corner, 0, 0).item<double>() == 1);
}

extern "C" const char* answer() {
  const auto x = at::arange(1, 5, at::kDouble).view({2, 2});
  macros(x);
  th();
  names(x);
  return wrong.empty() ? "right" : wrong.c_str();
}
