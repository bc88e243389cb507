// Lets a host compiler take CUDA source. It includes no library header, which keeps compiling quick.
#pragma once

#include "place.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
// Blocks run one at a time.
#define __shared__ static

extern "C" {
LaunchState launch_state;
double sqrt(double), cbrt(double), log(double), exp(double), pow(double, double), fabs(double);
double sin(double), cos(double), tan(double), tanh(double), atan(double);
float sqrtf(float);
}

#define threadIdx launch_state.thread
#define blockIdx launch_state.block
#define gridDim launch_state.blocks

inline void __syncthreads() { launch_state.barrier(); }

inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

namespace shim {

template <class T>
struct Argument {
    static_assert(sizeof(T) == 8, "the library passes only 64-bit words");
    static T from(unsigned long long word) { return T(word); }
};

template <class T>
struct Argument<T*> {
    static T* from(unsigned long long word) { return (T*)(word ? word ^ launch_state.address_mask : 0); }
};

template <class... Types>
constexpr int count_arguments(void (*)(Types...)) {
    return sizeof...(Types);
}

template <class... Types>
struct Call {
    // Braces evaluate the arguments in order.
    Call(void (*kernel)(Types...), Types... arguments) { kernel(arguments...); }
};

template <class... Types>
void call(void (*kernel)(Types...), const unsigned long long* words) {
    Call<Types...>{kernel, Argument<Types>::from(*words++)...};
}

}  // namespace shim

#define EXPORT_KERNEL(name)                                                 \
    extern "C" const int name##_arguments = shim::count_arguments(name);    \
    extern "C" void name##_call(const unsigned long long* words) { shim::call(name, words); }
