// `step_triple` with its value at the end of a large argument. Each kernel is named after the size
// of all its arguments. Apart from the others, because a device may refuse the whole program.
// Back ends: cuda
// Flags: -Xsycl-target-backend --cuda-gpu-arch=sm_70 -Wno-sycl-strict
#include <sycl/sycl.hpp>

namespace exp_ext = sycl::ext::oneapi::experimental;

#define KERNEL extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((exp_ext::nd_range_kernel<1>)) void

template <int Bytes> struct Padded {
  unsigned padding[(Bytes - 12) / 4], value;

  void apply(unsigned *data) const {
    data += sycl::ext::oneapi::this_work_item::get_nd_item<1>().get_global_linear_id();
    *data = *data * 3u + value;
  }
};

KERNEL wide_1024(unsigned *data, Padded<1024> argument) { argument.apply(data); }
// The largest that leaves room for the offset, which the compiler adds.
KERNEL wide_32752(unsigned *data, Padded<32752> argument) { argument.apply(data); }
