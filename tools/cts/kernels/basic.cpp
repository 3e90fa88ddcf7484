// The suite's kernels. A free-function kernel `f` is named `__sycl_kernel_f` on every target.
// Each uses all its parameters, so the compiler removes none and the argument lists stay as written.

#include <sycl/sycl.hpp>

namespace ext = sycl::ext::oneapi::experimental;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long;

#define KERNEL(dimensions) extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ext::nd_range_kernel<dimensions>))

template <int Dimensions> static sycl::nd_item<Dimensions> item() {
  return sycl::ext::oneapi::this_work_item::get_nd_item<Dimensions>();
}
static size_t index() { return item<1>().get_global_id(0); }

KERNEL(1) void nothing() {}

// No two of these four commute, so a run of them gives its result in one order only.
KERNEL(1) void iota(u32 *data, u32 k) { data[index()] = k + index(); }
KERNEL(1) void scale(u32 *data, u32 k) { data[index()] = data[index()] * 3 + k; }
KERNEL(1) void stir(u32 *data, u32 k) { data[index()] = (data[index()] ^ k) * 5; }
KERNEL(1) void add(u32 *data, const u32 *other, u32 k) { data[index()] = data[index()] * 7 + other[index()] + k; }

// Counts visits to each cell of a box. SYCL's last dimension is UR's first.
KERNEL(3) void visit(u32 *cells, u32 width, u32 height) {
  auto id = item<3>().get_global_id();
  sycl::atomic_ref<u32, sycl::memory_order::relaxed, sycl::memory_scope::device,
                   sycl::access::address_space::global_space>(cells[(id[0] * height + id[1]) * width + id[2]]) += 1;
}

static void write_shape(u32 *out) {
  auto it = item<3>();
  if (it.get_group_linear_id() != 0 || it.get_local_linear_id() != 0)
    return;
  for (int d = 0; d < 3; d++) {
    out[d] = it.get_global_range(2 - d);
    out[3 + d] = it.get_local_range(2 - d);
  }
}

// Writes the global size, then the local size.
KERNEL(3) void shape(u32 *out) { write_shape(out); }

// The compiler drops a free function's `work_group_size` property, and gets the attribute right only in
// SPIR-V, with a warning. The other back ends learn the size from the metadata that the suite passes.
#ifdef __SPIR__
#pragma clang diagnostic ignored "-Wignored-attributes"
#define FIXED_GROUP [[sycl::reqd_work_group_size(1, 2, 4)]]
#else
#define FIXED_GROUP
#endif
KERNEL(3) void fixed_shape FIXED_GROUP(u32 *out) { write_shape(out); }

KERNEL(1) void address(u64 *out, const u8 *pointer) { *out = reinterpret_cast<u64>(pointer); }

// Copies a word between addresses that no driver can tell from numbers.
KERNEL(1) void indirect(u64 to, u64 from) { *reinterpret_cast<u32 *>(to) = *reinterpret_cast<u32 *>(from); }

struct Record {
  u8 tag;
  u64 wide;
  u16 narrow;
};

// Every neighbouring pair needs different padding.
KERNEL(1) void values(u8 a, u64 b, u16 c, u64 *out, float d, u8 e, Record f, u32 g) {
  const u64 seen[] = {a, b, c, sycl::bit_cast<u32>(d), e, f.tag, f.wide, f.narrow, g};
  for (int i = 0; i < 9; i++)
    out[i] = seen[i];
}

using Wide = sycl::vec<u32, 8>;

// Fills three local arrays, then copies them out through the opposite work-item: ten words for each item.
KERNEL(1)
void locals(u32 *out, ext::work_group_memory<u32[]> words, ext::work_group_memory<u32[]> lanes, u32 k,
            ext::work_group_memory<u8[]> bytes) {
  u32 me = item<1>().get_local_id(0), opposite = item<1>().get_local_range(0) - 1 - me;
  Wide *wides = reinterpret_cast<Wide *>(&lanes[0]);
  words[me] = k + me;
  for (u32 lane = 0; lane < 8; lane++)
    wides[me][lane] = k * lane + me;
  bytes[me] = k - me;
  sycl::group_barrier(item<1>().get_group());
  out += index() * 10;
  out[0] = words[opposite];
  for (u32 lane = 0; lane < 8; lane++)
    out[1 + lane] = wides[opposite][lane];
  out[9] = bytes[opposite];
}

// Byte arrays, so that the compiler can assume nothing about their alignment.
KERNEL(1)
void local_addresses(u64 *out, ext::work_group_memory<u8[]> a, ext::work_group_memory<u8[]> b,
                     ext::work_group_memory<u8[]> c) {
  out[0] = reinterpret_cast<u64>(&a[0]);
  out[1] = reinterpret_cast<u64>(&b[0]);
  out[2] = reinterpret_cast<u64>(&c[0]);
}

// Passes `k` through the last word of a local array of `count` words.
KERNEL(1) void local_end(u32 *out, ext::work_group_memory<u32[]> words, u32 count, u32 k) {
  if (index() == 0)
    words[count - 1] = k;
  sycl::group_barrier(item<1>().get_group());
  out[index()] = words[count - 1];
}

// flags[0]: the host opens the gate. flags[1]: 1 while spinning, then 2 if opened or 3 if `limit` ran out.
KERNEL(1) void gate(volatile u32 *flags, u64 limit) {
  flags[1] = 1;
  u64 spins = 0;
  while (flags[0] == 0 && spins < limit)
    spins++;
  flags[1] = spins < limit ? 2 : 3;
}

ext::device_global<u32[8], decltype(ext::properties(ext::device_image_scope))> table;

KERNEL(1) void scale_table(u32 k) { table[index()] = table[index()] * 3 + k; }
