// Copies between strided boxes. Steps count elements, and axis 0 is the target's fastest.

constexpr int THREADS = 256;
constexpr int TILE = 32;

struct alignas(16) Wide {
    u64 halves[2];
};

struct Steps {
    i64 along[3];
    __device__ i64 to(i64 i, i64 j, i64 k) const { return i * along[0] + j * along[1] + k * along[2]; }
};

// One element for each thread, where both sides have the same fastest axis.
template <class T>
__device__ void copy_rows(const T* from, Steps from_steps, T* to, Steps to_steps, u64 len, u64 rows, u64 planes) {
    const u64 at = u64(blockIdx.x) * THREADS + threadIdx.x;
    const u64 i = at % len, j = at / len % rows, k = at / len / rows;
    if (k < planes) to[to_steps.to(i, j, k)] = from[from_steps.to(i, j, k)];
}

// One tile for each block, where axis 1 is the source's fastest. A warp reads along that and writes along axis 0.
template <class T>
__device__ void copy_tiles(const T* from, Steps from_steps, T* to, Steps to_steps, u64 len, u64 rows) {
    // The spare column spreads a column over the banks.
    __shared__ T tile[TILE][TILE + 1];
    const u32 across = u32((len + TILE - 1) / TILE), down = u32((rows + TILE - 1) / TILE);
    const u64 i = u64(blockIdx.x % across) * TILE, j = u64(blockIdx.x / across % down) * TILE;
    const u64 k = blockIdx.x / across / down;
    const int lane = threadIdx.x % TILE, warp = threadIdx.x / TILE;
#pragma unroll
    for (int turn = 0; turn < TILE; turn += THREADS / TILE) {
        const int line = turn + warp;
        if (i + line < len && j + lane < rows) tile[line][lane] = from[from_steps.to(i + line, j + lane, k)];
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < TILE; turn += THREADS / TILE) {
        const int line = turn + warp;
        if (i + lane < len && j + line < rows) to[to_steps.to(i + lane, j + line, k)] = tile[lane][line];
    }
}

template <class T>
__device__ void copy(bool turns, const char* from, Steps from_steps, char* to, Steps to_steps, u64 len, u64 rows, u64 planes) {
    if (turns) {
        copy_tiles((const T*)from, from_steps, (T*)to, to_steps, len, rows);
    } else {
        copy_rows((const T*)from, from_steps, (T*)to, to_steps, len, rows, planes);
    }
}

#define COPY_KERNEL(name, T, turns)                                                                              \
    extern "C" __global__ void __launch_bounds__(THREADS)                                                        \
        name(const char* __restrict__ from, char* __restrict__ to, u64 len, i64 from_0, i64 to_0, u64 rows,     \
             i64 from_1, i64 to_1, u64 planes, i64 from_2, i64 to_2) {                                           \
        copy<T>(turns, from, {{from_0, from_1, from_2}}, to, {{to_0, to_1, to_2}}, len, rows, planes);           \
    }

COPY_KERNEL(rows_1, char, false)
COPY_KERNEL(rows_2, short, false)
COPY_KERNEL(rows_4, u32, false)
COPY_KERNEL(rows_8, u64, false)
COPY_KERNEL(rows_16, Wide, false)
COPY_KERNEL(tiles_1, char, true)
COPY_KERNEL(tiles_2, short, true)
COPY_KERNEL(tiles_4, u32, true)
COPY_KERNEL(tiles_8, u64, true)
COPY_KERNEL(tiles_16, Wide, true)
