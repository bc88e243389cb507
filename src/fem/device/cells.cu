// One formula on cells of one type. The sizes and tables come before this, and what is only declared here after it.
//
// A block takes a group of cells. First each thread takes a quadrature point, and leaves a record of the geometry
// and the weighted outputs in the block's room. Then each takes a tile: all that couples two nodes of a cell, or for a
// vector all that acts on one. Tiles go out through the room, so that a warp writes consecutive addresses.

// The length of an array that may have no entries.
constexpr int CELL_AXES = CELL_DIM > 0 ? CELL_DIM : 1;

struct Arrays {
    // By cell: its nodes, the first unknown of each field at each, and where each array has its values.
    const u32 *nodes, *unknowns;
    const u64* rows;
    const double *coordinates, *parameters, *state, *direction, *history, *cell_values;
};

struct Frame {
    // Row r is the gradient of reference coordinate r.
    double inverse[CELL_AXES][DIM];
    double weight;
};

struct Group {
    u64 first;
    int count;
    double *records, *means, *tiles;
};

__device__ __forceinline__ void load_inputs(const Arrays& arrays, u64 cell, int point, const Frame& frame, double* x);
__device__ __forceinline__ void load_means(const double* means, int count, double* x);
__device__ __forceinline__ void keep_outputs(const double* y, double weight, double* record);
__device__ __forceinline__ void deliver_all(const Group& group, u64 cell_count, double* out);

// A value, and its slopes by the reference coordinates. Differences from the first node keep digits that sums would lose.
template <int STRIDE>
__device__ __forceinline__ double interpolate(const double* values, const u32* nodes, int point, double* slopes) {
    const double first = values[u64(nodes[0]) * STRIDE];
    double value = first;
#pragma unroll
    for (int r = 0; r < CELL_DIM; ++r) slopes[r] = 0.0;
#pragma unroll
    for (int a = 1; a < NODES; ++a) {
        const double difference = values[u64(nodes[a]) * STRIDE] - first;
        value += difference * SHAPES[point * NODES + a];
#pragma unroll
        for (int r = 0; r < CELL_DIM; ++r) slopes[r] += difference * SLOPES[(point * NODES + a) * CELL_DIM + r];
    }
    return value;
}

__device__ __forceinline__ void push_forward(const double* slopes, const double* inverse, double* gradient) {
#pragma unroll
    for (int i = 0; i < DIM; ++i) {
        gradient[i] = CELL_DIM > 0 ? slopes[0] * inverse[i] : 0.0;
#pragma unroll
        for (int r = 1; r < CELL_DIM; ++r) gradient[i] += slopes[r] * inverse[r * DIM + i];
    }
}

// Sets each component's value and gradient.
template <int COMPONENTS>
__device__ __forceinline__ void load_field(const double* source, const u32* unknowns, int point, const Frame& frame, double* x) {
#pragma unroll
    for (int component = 0; component < COMPONENTS; ++component) {
        double slopes[CELL_AXES];
        x[component * (1 + DIM)] = interpolate<1>(source + component, unknowns, point, slopes);
        push_forward(slopes, frame.inverse[0], x + component * (1 + DIM) + 1);
    }
}

__device__ __forceinline__ double dot(const double* left, const double* right) {
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2];
}

__device__ __forceinline__ void cross(const double* left, const double* right, double* product) {
#pragma unroll
    for (int i = 0; i < 3; ++i) product[i] = left[(i + 1) % 3] * right[(i + 2) % 3] - left[(i + 2) % 3] * right[(i + 1) % 3];
}

// For a cell that fills its space. Returns the measure that the tangents span.
__device__ __forceinline__ double invert(const double (&tangents)[3][3], double (&inverse)[3][3]) {
#pragma unroll
    for (int r = 0; r < 3; ++r) cross(tangents[(r + 1) % 3], tangents[(r + 2) % 3], inverse[r]);
    const double determinant = dot(tangents[0], inverse[0]), reciprocal = 1.0 / determinant;
#pragma unroll
    for (int entry = 0; entry < 9; ++entry) inverse[entry / 3][entry % 3] *= reciprocal;
    return fabs(determinant);
}

// The same for any cell, by a QR factorisation, which leaves the tangents orthonormal.
__device__ __forceinline__ double orthonormalise(double (&tangents)[3][3], double (&inverse)[3][3]) {
    double upper[3][3] = {}, reciprocals[3] = {}, measure = 1.0;
#pragma unroll
    for (int r = 0; r < CELL_DIM; ++r) {
        const double length = sqrt(dot(tangents[r], tangents[r]));
        measure *= length;
        reciprocals[r] = 1.0 / length;
#pragma unroll
        for (int i = 0; i < 3; ++i) tangents[r][i] *= reciprocals[r];
#pragma unroll
        for (int s = r + 1; s < CELL_DIM; ++s) {
            upper[r][s] = dot(tangents[r], tangents[s]);
#pragma unroll
            for (int i = 0; i < 3; ++i) tangents[s][i] -= upper[r][s] * tangents[r][i];
        }
    }
#pragma unroll
    for (int r = CELL_DIM - 1; r >= 0; --r) {
#pragma unroll
        for (int i = 0; i < 3; ++i) {
            double entry = tangents[r][i];
#pragma unroll
            for (int s = r + 1; s < CELL_DIM; ++s) entry -= upper[r][s] * inverse[s][i];
            inverse[r][i] = entry * reciprocals[r];
        }
    }
    return measure;
}

// Also sets the inputs for the position, the projector and the normal.
__device__ __forceinline__ Frame load_geometry(const Arrays& arrays, u64 cell, int point, double* x) {
    // Directions that the cell lacks are those of space, which completes a square matrix and orients a normal.
    double tangents[3][3] = {}, inverse[3][3] = {};
    if (CELL_DIM == DIM) tangents[1][1] = DIM < 2, tangents[2][2] = DIM < 3;
    if (CELL_DIM == 1 && DIM > 1) tangents[1][2] = 1.0;
#pragma unroll
    for (int i = 0; i < DIM; ++i) {
        double slopes[CELL_AXES];
        x[i] = interpolate<3>(arrays.coordinates + i, arrays.nodes + cell * NODES, point, slopes);
#pragma unroll
        for (int r = 0; r < CELL_DIM; ++r) tangents[r][i] = slopes[r];
    }
    Frame frame;
    const bool is_plain = CELL_DIM == DIM && PROJECTOR < 0 && NORMAL < 0;
    frame.weight = WEIGHTS[point] * (is_plain ? invert(tangents, inverse) : orthonormalise(tangents, inverse));
#pragma unroll
    for (int entry = 0; entry < CELL_AXES * DIM; ++entry) frame.inverse[entry / DIM][entry % DIM] = inverse[entry / DIM][entry % DIM];
    if constexpr (PROJECTOR >= 0) {
#pragma unroll
        for (int entry = 0; entry < DIM * DIM; ++entry) {
#pragma unroll
            for (int r = 0; r < CELL_DIM; ++r) x[PROJECTOR + entry] += tangents[r][entry / DIM] * tangents[r][entry % DIM];
        }
    }
    if constexpr (NORMAL >= 0) {
        double normal[3];
        cross(tangents[0], tangents[1], normal);
#pragma unroll
        for (int i = 0; i < DIM; ++i) x[NORMAL + i] = normal[i];
    }
    if (IS_AXISYMMETRIC) {
        if (x[0] < AXIS_WIDTH) x[0] = 0.0;
        frame.weight *= x[0] * 6.283185307179586;
    }
    return frame;
}

// Fills the records. Each mean over the cell takes a sweep of its own first, since it may depend on those before it.
template <int SETTLED>
__device__ __forceinline__ void evaluate(const Arrays& arrays, const Group& group) {
    for (int at = threadIdx.x; at < group.count * POINTS; at += THREADS) {
        const int cell = at / POINTS, point = at % POINTS;
        double x[INPUTS] = {}, y[OUTPUTS + MEANS];
        const Frame frame = load_geometry(arrays, group.first + cell, point, x);
        load_inputs(arrays, group.first + cell, point, frame, x);
        load_means(group.means + cell * MEANS, SETTLED, x);
        formula(x, arrays.parameters, y);
        double* record = group.records + at * RECORD_LEN;
        if constexpr (SETTLED < MEANS) {
            record[0] = frame.weight * y[OUTPUTS + SETTLED];
            record[1] = frame.weight;
        } else {
#pragma unroll
            for (int entry = 0; entry < CELL_DIM * DIM; ++entry) record[entry] = frame.inverse[entry / DIM][entry % DIM];
            keep_outputs(y, frame.weight, record);
        }
    }
    __syncthreads();
    if constexpr (SETTLED < MEANS) {
        for (int cell = threadIdx.x; cell < group.count; cell += THREADS) {
            const double* record = group.records + cell * POINTS * RECORD_LEN;
            double sum = 0.0, volume = 0.0;
            for (int point = 0; point < POINTS; ++point, record += RECORD_LEN) sum += record[0], volume += record[1];
            group.means[cell * MEANS + SETTLED] = sum / volume;
        }
        __syncthreads();
        evaluate<SETTLED + 1>(arrays, group);
    }
}

// A shape function's value and gradient.
__device__ __forceinline__ void load_basis(const double* record, int point, int node, double* basis) {
    basis[0] = SHAPES[point * NODES + node];
    push_forward(SLOPES + (point * NODES + node) * CELL_DIM, record, basis + 1);
}

// Computes the group's tiles of one kind. `out` is that of the first cell of all.
template <class Kind>
__device__ __forceinline__ void deliver(const Group& group, double* out) {
    const int count = group.count * Kind::COUNT;
    out += group.first * (Kind::COUNT * Kind::LEN);
    for (int first = 0; first < count; first += THREADS) {
        const int at = first + threadIdx.x, cell = at / Kind::COUNT, tile = at % Kind::COUNT;
        if (at < count) {
            // A triangle's tiles are listed column by column.
            const int column = Kind::IS_TRIANGLE ? int(sqrtf(8.0f * tile + 1.5f) - 1.0f) / 2 : tile % Kind::COLUMNS;
            const int row = Kind::IS_TRIANGLE ? tile - column * (column + 1) / 2 : tile / Kind::COLUMNS;
            const double* record = group.records + cell * POINTS * RECORD_LEN;
            double sums[Kind::SUMS] = {};
#pragma unroll 1
            for (int point = 0; point < POINTS; ++point, record += RECORD_LEN) {
                double test[1 + DIM] = {1.0}, trial[1 + DIM] = {1.0};
                if (Kind::HAS_TEST) load_basis(record, point, row, test);
                if (Kind::HAS_TRIAL) load_basis(record, point, column, trial);
                Kind::add(record, test, trial, sums);
            }
            Kind::finish(sums);
#pragma unroll
            for (int entry = 0; entry < Kind::LEN; ++entry) group.tiles[threadIdx.x * Kind::LEN + entry] = sums[entry];
        }
        __syncthreads();
        const int len = (count - first < THREADS ? count - first : THREADS) * Kind::LEN;
        for (int entry = threadIdx.x; entry < len; entry += THREADS) out[first * Kind::LEN + entry] = group.tiles[entry];
        __syncthreads();
    }
}

// A room that is too large for shared memory is the block's part of `spill`.
extern "C" __global__ void __launch_bounds__(THREADS)
    cells(u64 cell_count, const u32* __restrict__ nodes, const u32* __restrict__ unknowns, const u64* __restrict__ rows,
          const double* __restrict__ coordinates, const double* __restrict__ parameters, const double* __restrict__ state,
          const double* __restrict__ direction, const double* __restrict__ history, const double* __restrict__ cell_values,
          double* spill, double* __restrict__ out) {
    __shared__ double shared[IS_SPILLED ? 1 : ROOM_LEN];
    double* room = IS_SPILLED ? spill + u64(blockIdx.x) * ROOM_LEN : shared;
    double* means = room + GROUP * POINTS * RECORD_LEN;
    const Arrays arrays = {nodes, unknowns, rows, coordinates, parameters, state, direction, history, cell_values};
    for (u64 first = u64(blockIdx.x) * GROUP; first < cell_count; first += u64(gridDim.x) * GROUP) {
        const Group group = {first, cell_count - first < GROUP ? int(cell_count - first) : GROUP, room, means, means + GROUP * MEANS};
        evaluate<0>(arrays, group);
        deliver_all(group, cell_count, out);
        if (!IS_SPILLED) break;
    }
}
