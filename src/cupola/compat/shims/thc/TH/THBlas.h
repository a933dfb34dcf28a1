// TH's products of column-major matrices on the CPU, computed by ATen in the caller's memory.
#pragma once
#include <TH/THGeneral.h>

#include <ATen/ops/from_blob.h>

namespace cupola_thc {

template <class T>
struct HostBlas {
  static bool transposes(char op) { return op != 'n' && op != 'N'; }

  // Returns a view with these sizes, which are those after `op`.
  static at::Tensor matrix(const T* data, int64_t rows, int64_t columns, int64_t leading, char op) {
    if (transposes(op)) return matrix(data, columns, rows, leading, 'n').t();
    const auto type = c10::CppTypeToScalarType<T>::value;
    return at::from_blob(const_cast<T*>(data), {rows, columns}, {1, leading}, type);
  }

  static void gemm(char op_a, char op_b, int64_t m, int64_t n, int64_t k, T alpha, const T* a,
                   int64_t lda, const T* b, int64_t ldb, T beta, T* c, int64_t ldc) {
    const auto left = matrix(a, m, k, lda, op_a), right = matrix(b, k, n, ldb, op_b);
    matrix(c, m, n, ldc, 'n').addmm_(left, right, beta, alpha);
  }

  static void gemv(char op, int64_t m, int64_t n, T alpha, const T* a, int64_t lda, const T* x,
                   int64_t incx, T beta, T* y, int64_t incy) {
    if (transposes(op)) std::swap(m, n);
    // A vector is a matrix of one row, whose leading dimension is its increment.
    gemm('n', transposes(op) ? 'n' : 't', 1, m, n, alpha, x, incx, a, lda, beta, y, incy);
  }
};

}  // namespace cupola_thc

#define THFloatBlas_gemm ::cupola_thc::HostBlas<float>::gemm
#define THFloatBlas_gemv ::cupola_thc::HostBlas<float>::gemv
#define THDoubleBlas_gemm ::cupola_thc::HostBlas<double>::gemm
#define THDoubleBlas_gemv ::cupola_thc::HostBlas<double>::gemv
