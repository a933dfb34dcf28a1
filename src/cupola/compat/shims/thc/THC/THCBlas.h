// THC's wrappers around cuBLAS. Matrices are column-major, and half precision is summed in float.
#pragma once
#include <THC/THCGeneral.h>

#include <algorithm>
#include <type_traits>

namespace cupola_thc {

// A size is 64 bits wide for THC, and an int for cuBLAS.
struct Size {
  Size(int64_t wide) : value(static_cast<int>(wide)) {
    if (value != wide) THError("cuBLAS takes no size above %d", INT_MAX);
  }
  operator int() const { return value; }
  int value;
};

inline cublasOperation_t operation(char letter) {
  if (letter == 'n') return CUBLAS_OP_N;
  if (letter == 't') return CUBLAS_OP_T;
  if (letter == 'c') return CUBLAS_OP_C;
  THError("a matrix operation is 'n', 't' or 'c', but this one is '%c'", letter);
}

// Returns a matrix's leading dimension. THC took any for a single column, which cuBLAS does not.
inline int leading(int given, int rows, int columns, char letter = 'n') {
  if (letter != 'n') std::swap(rows, columns);
  return columns <= 1 ? std::max(rows, 1) : given;
}

inline cublasHandle_t handle() {
  return at::cuda::getCurrentCUDABlasHandle();
}

template <class T>
struct Blas {
  static constexpr bool is_double = std::is_same_v<T, double>;
  static constexpr cudaDataType type =
      is_double ? CUDA_R_64F : std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_16F;
  static constexpr cudaDataType sum_type = is_double ? CUDA_R_64F : CUDA_R_32F;
  static constexpr auto compute_type = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  using Sum = std::conditional_t<is_double, double, float>;

  template <class Single, class Double>
  static auto either(Single for_float, Double for_double) {
    if constexpr (is_double) return for_double; else return for_float;
  }

  static T dot(THCState*, Size n, const T* x, Size incx, const T* y, Size incy) {
    if (n == 1) incx = incy = 1;
    T result;
    THCublasCheck(cublasDotEx(handle(), n, x, type, incx, y, type, incy, &result, type, sum_type));
    return result;
  }

  static void gemv(THCState*, char op, Size m, Size n, T alpha, const T* a, Size lda, const T* x,
                   Size incx, T beta, T* y, Size incy) {
    THCublasCheck(either(cublasSgemv, cublasDgemv)(
        handle(), operation(op), m, n, &alpha, a, leading(lda, m, n), x, incx, &beta, y, incy));
  }

  static void ger(THCState*, Size m, Size n, T alpha, const T* x, Size incx, const T* y, Size incy,
                  T* a, Size lda) {
    THCublasCheck(either(cublasSger, cublasDger)(
        handle(), m, n, &alpha, x, incx, y, incy, a, leading(lda, m, n)));
  }

  static void gemm(THCState*, char op_a, char op_b, Size m, Size n, Size k, T alpha, const T* a,
                   Size lda, const T* b, Size ldb, T beta, T* c, Size ldc) {
    const Sum wide_alpha = alpha, wide_beta = beta;
    THCublasCheck(cublasGemmEx(
        handle(), operation(op_a), operation(op_b), m, n, k, &wide_alpha,
        a, type, leading(lda, m, k, op_a), b, type, leading(ldb, k, n, op_b), &wide_beta,
        c, type, leading(ldc, m, n), compute_type, CUBLAS_GEMM_DEFAULT));
  }

  static void strided(THCState*, char op_a, char op_b, Size m, Size n, Size k, T alpha, const T* a,
                      Size lda, int64_t stride_a, const T* b, Size ldb, int64_t stride_b, T beta,
                      T* c, Size ldc, int64_t stride_c, Size count) {
    const Sum wide_alpha = alpha, wide_beta = beta;
    THCublasCheck(cublasGemmStridedBatchedEx(
        handle(), operation(op_a), operation(op_b), m, n, k, &wide_alpha,
        a, type, leading(lda, m, k, op_a), stride_a,
        b, type, leading(ldb, k, n, op_b), stride_b, &wide_beta,
        c, type, leading(ldc, m, n), stride_c, count, compute_type, CUBLAS_GEMM_DEFAULT));
  }

  static void batched(THCState*, char op_a, char op_b, Size m, Size n, Size k, T alpha,
                      const T** a, Size lda, const T** b, Size ldb, T beta, T** c, Size ldc,
                      Size count) {
    THCublasCheck(either(cublasSgemmBatched, cublasDgemmBatched)(
        handle(), operation(op_a), operation(op_b), m, n, k, &alpha, a, leading(lda, m, k, op_a),
        b, leading(ldb, k, n, op_b), &beta, c, leading(ldc, m, n), count));
  }
};

}  // namespace cupola_thc

#define THCudaBlas_Sdot ::cupola_thc::Blas<float>::dot
#define THCudaBlas_Ddot ::cupola_thc::Blas<double>::dot
#define THCudaBlas_Hdot ::cupola_thc::Blas<THHalf>::dot
#define THCudaBlas_Sgemv ::cupola_thc::Blas<float>::gemv
#define THCudaBlas_Dgemv ::cupola_thc::Blas<double>::gemv
#define THCudaBlas_Sger ::cupola_thc::Blas<float>::ger
#define THCudaBlas_Dger ::cupola_thc::Blas<double>::ger
#define THCudaBlas_Sgemm ::cupola_thc::Blas<float>::gemm
#define THCudaBlas_Dgemm ::cupola_thc::Blas<double>::gemm
#define THCudaBlas_Hgemm ::cupola_thc::Blas<THHalf>::gemm
#define THCudaBlas_SgemmBatched ::cupola_thc::Blas<float>::batched
#define THCudaBlas_DgemmBatched ::cupola_thc::Blas<double>::batched
#define THCudaBlas_SgemmStridedBatched ::cupola_thc::Blas<float>::strided
#define THCudaBlas_DgemmStridedBatched ::cupola_thc::Blas<double>::strided
#define THCudaBlas_HgemmStridedBatched ::cupola_thc::Blas<THHalf>::strided
