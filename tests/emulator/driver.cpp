// Stands in for NVIDIA's driver, with two GPUs. It is as unkind as CUDA allows:
//
// - Work waits on its stream until something needs it done, so a missing wait gives wrong numbers.
// - New memory is full of NaN and ends at a page that faults. So does all of it once it is freed.
// - The host faults on a device's address, unless HALOFEM_GPU_AWARE_MPI is 1, and a kernel on the host's.
// - A call fails without the context of its stream.

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "blocks.h"

namespace {

using Address = unsigned long long;

enum Status { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, NOT_FOUND = 500 };

constexpr size_t PAGE = 4096, MEMORY = size_t(8) << 30;

struct Context {
    int major;
};

// The second is newer than any NVRTC.
Context contexts[] = {{9}, {99}};

struct Stream {
    Context* context;
    std::deque<std::function<void()>> waiting;
    size_t queued = 0;

    void push(std::function<void()> work) { waiting.push_back(std::move(work)), ++queued; }

    void run_until(size_t count) {
        while (queued - waiting.size() < count) {
            const auto work = std::move(waiting.front());
            waiting.pop_front();
            work();
        }
    }
};

struct Event {
    Stream* stream;
    size_t count;
};

struct Range {
    size_t bytes;
    Context* context;
};

std::mutex mutex;
thread_local Context* current;
thread_local size_t bytes_crossed;
thread_local bool is_full;
// Streams outlive their handles, since events may name them.
auto& streams = *new std::deque<Stream>;
auto& device_ranges = *new std::map<Address, Range>;
auto& pinned_ranges = *new std::map<Address, Range>;
auto& kernels = *new std::map<void*, Kernel>;

bool is_set(const char* name, const char* value) { return getenv(name) && !std::strcmp(getenv(name), value); }

const Address mask = is_set("HALOFEM_GPU_AWARE_MPI", "1") ? 0 : Address(1) << 62;

char* on_host(Address address) { return (char*)(address ^ mask); }

const Range* find(const std::map<Address, Range>& ranges, Address address, size_t bytes) {
    auto range = ranges.upper_bound(address);
    if (range == ranges.begin()) return nullptr;
    --range;
    return address + bytes <= range->first + range->second.bytes ? &range->second : nullptr;
}

bool is_on_device(Address address, size_t bytes) {
    const Range* range = find(device_ranges, address, bytes);
    return range && range->context == current;
}

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

Status allocate(std::map<Address, Range>& ranges, Address* address, size_t bytes, Address own_mask) {
    if (!current) return INVALID_CONTEXT;
    if (bytes == 0) return INVALID_VALUE;
    if (bytes > MEMORY || is_full) return OUT_OF_MEMORY;
    const size_t pages = round_up(bytes, PAGE);
    char* first = (char*)mmap(nullptr, pages + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (first == MAP_FAILED) return OUT_OF_MEMORY;
    std::memset(first, 0xff, pages);
    mprotect(first + pages, PAGE, PROT_NONE);
    *address = Address(first + pages - round_up(bytes, 16)) ^ own_mask;
    ranges[*address] = {bytes, current};
    return SUCCESS;
}

Status release(std::map<Address, Range>& ranges, Address address, Address own_mask) {
    const auto range = ranges.find(address);
    if (range == ranges.end()) return INVALID_VALUE;
    munmap((void*)((address ^ own_mask) / PAGE * PAGE), round_up(range->second.bytes, PAGE) + PAGE);
    ranges.erase(range);
    return SUCCESS;
}

}  // namespace

#define LOCK const std::lock_guard<std::mutex> lock(mutex)
#define LOCK_FOR(stream) \
    LOCK;                \
    if (stream->context != current) return INVALID_CONTEXT

extern "C" {

// How many bytes this thread has had copied between the host and a device.
size_t emulator_bytes_crossed() { return bytes_crossed; }

// Makes this thread's allocations fail, or work again.
void emulator_set_full(bool value) { is_full = value; }

Status cuInit(unsigned) { return is_set("CUDA_VISIBLE_DEVICES", "") ? NO_DEVICE : SUCCESS; }
Status cuDriverGetVersion(int* version) { return *version = is_set("EMULATOR_OLD_DRIVER", "1") ? 11080 : 12020, SUCCESS; }
Status cuGetErrorString(int, const char** text) { return *text = "the emulator refused", SUCCESS; }
Status cuDeviceGetCount(int* count) { return *count = 2, SUCCESS; }
Status cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
Status cuDeviceGetName(char* name, int len, int) { return std::strncpy(name, "Emulated GPU", len), SUCCESS; }
Status cuDevicePrimaryCtxRetain(Context** context, int device) { return *context = &contexts[device], SUCCESS; }
Status cuCtxSetCurrent(Context* context) { return current = context, SUCCESS; }

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
    constexpr int MAJOR = 75, MINOR = 76;
    *value = attribute == MAJOR ? contexts[device].major : 0;
    return attribute == MAJOR || attribute == MINOR ? SUCCESS : INVALID_VALUE;
}

Status cuCtxSynchronize() {
    LOCK;
    for (Stream& stream : streams) {
        if (stream.context == current) stream.run_until(stream.queued);
    }
    return SUCCESS;
}

Status cuStreamCreate(Stream** stream, unsigned) {
    LOCK;
    *stream = &streams.emplace_back(Stream{current, {}});
    return current ? SUCCESS : INVALID_CONTEXT;
}

Status cuStreamSynchronize(Stream* stream) {
    LOCK_FOR(stream);
    return stream->run_until(stream->queued), SUCCESS;
}

Status cuStreamDestroy_v2(Stream* stream) { return cuStreamSynchronize(stream); }
Status cuEventCreate(Event** event, unsigned) { return *event = new Event{}, current ? SUCCESS : INVALID_CONTEXT; }
Status cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }

Status cuEventRecord(Event* event, Stream* stream) {
    LOCK_FOR(stream);
    return *event = {stream, stream->queued}, SUCCESS;
}

Status cuEventSynchronize(Event* event) {
    LOCK;
    return event->stream->run_until(event->count), SUCCESS;
}

Status cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
    LOCK_FOR(stream);
    return stream->push([event = *event] { event.stream->run_until(event.count); }), SUCCESS;
}

Status cuMemAlloc_v2(Address* address, size_t bytes) {
    LOCK;
    return allocate(device_ranges, address, bytes, mask);
}

Status cuMemFree_v2(Address address) {
    LOCK;
    return release(device_ranges, address, mask);
}

Status cuMemHostAlloc(Address* address, size_t bytes, unsigned) {
    LOCK;
    return allocate(pinned_ranges, address, bytes, 0);
}

Status cuMemFreeHost(Address address) {
    LOCK;
    return release(pinned_ranges, address, 0);
}

Status cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Stream* stream) {
    LOCK_FOR(stream);
    if (!is_on_device(to, bytes)) return INVALID_VALUE;
    return stream->push([=] { std::memset(on_host(to), value, bytes); }), SUCCESS;
}

Status cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Stream* stream) {
    LOCK_FOR(stream);
    if (!is_on_device(to, bytes) || !is_on_device(from, bytes) || (from < to + bytes && to < from + bytes)) return INVALID_VALUE;
    return stream->push([=] { std::memcpy(on_host(to), on_host(from), bytes); }), SUCCESS;
}

// Any of the host's memory may be pinned, so these two wait like all other work.
Status cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Stream* stream) {
    LOCK_FOR(stream);
    if (!is_on_device(to, bytes)) return INVALID_VALUE;
    bytes_crossed += bytes;
    return stream->push([=] { std::memcpy(on_host(to), from, bytes); }), SUCCESS;
}

Status cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Stream* stream) {
    LOCK_FOR(stream);
    if (!is_on_device(from, bytes)) return INVALID_VALUE;
    bytes_crossed += bytes;
    return stream->push([=] { std::memcpy(to, on_host(from), bytes); }), SUCCESS;
}

Status cuModuleLoadData(void** module, const char* path) {
    *module = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    return !current ? INVALID_CONTEXT : *module ? SUCCESS : INVALID_IMAGE;
}

Status cuModuleUnload(void* module) { return dlclose(module), SUCCESS; }

Status cuModuleGetFunction(Kernel** kernel, void* module, const char* name) {
    void* call = dlsym(module, (std::string(name) + "_call").c_str());
    if (!call) return NOT_FOUND;
    const int count = *(int*)dlsym(module, (std::string(name) + "_arguments").c_str());
    const Kernel found = {(LaunchState*)dlsym(module, "launch_state"), count, (decltype(Kernel::call))call};
    LOCK;
    return *kernel = &kernels.emplace(call, found).first->second, SUCCESS;
}

Status cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads, unsigned threads_y,
                      unsigned threads_z, unsigned shared_bytes, Stream* stream, Address** arguments, void** extra) {
    LOCK_FOR(stream);
    const bool is_flat = blocks_y * blocks_z * threads_y * threads_z == 1;
    if (!is_flat || blocks == 0 || threads == 0 || threads > 1024 || shared_bytes || extra) return INVALID_VALUE;
    std::vector<Address> words;
    for (int at = 0; at < kernel->argument_count; ++at) words.push_back(*arguments[at]);
    return stream->push([=] { Blocks::run(*kernel, words.data(), blocks, threads, mask); }), SUCCESS;
}
}
