// Sums in which one thread owns each result, so that their order is fixed.

constexpr int THREADS = 256;

struct alignas(8) Place {
    u32 position, stride;
};

// Each thread makes one value of a tile. A term is twice the offset of its own tile among the
// sources, plus one if that is stored transposed. Terms have 32 bits unless they are wide.
extern "C" __global__ void __launch_bounds__(THREADS)
    gather(u64 tiles, u64 height, u64 width, u64 adds, u64 are_wide, const Place* __restrict__ places,
           const u32* __restrict__ starts, const u32* __restrict__ terms, const double* __restrict__ sources,
           double* __restrict__ targets) {
    const u64 at = u64(blockIdx.x) * THREADS + threadIdx.x;
    const u32 len = u32(height * width);
    if (at >= tiles * len) return;
    const u32 tile = u32(at) / len, entry = u32(at) % len, i = entry / u32(width), j = entry % u32(width);
    const u32 mirrored = j * u32(height) + i, end = starts[tile + 1];
    const Place place = places[tile];
    double* target = targets + place.position + u64(i) * place.stride + j;
    // Adding to a negative zero changes no bit of the first term.
    double sum = adds ? *target : -0.0;
#pragma unroll 4
    for (u32 next = starts[tile]; next < end; ++next) {
        const u64 term = are_wide ? ((const u64*)terms)[next] : terms[next];
        sum += sources[(term >> 1) + (term & 1 ? mirrored : entry)];
    }
    *target = sum;
}

// Shortens a list to `kept` values with the same sum.
extern "C" __global__ void __launch_bounds__(THREADS) fold(double* values, u64 len, u64 kept) {
    const u64 at = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (at >= kept) return;
    double sum = 0.0;
    for (u64 next = at; next < len; next += kept) sum += values[next];
    values[at] = sum;
}
