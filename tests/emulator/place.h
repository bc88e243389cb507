// What the emulated driver tells a kernel that was compiled for the host.
#pragma once

struct Index {
    unsigned x;
};

struct LaunchState {
    Index thread, block, blocks;
    void (*barrier)();
    // Turns a device's address into the host's, and any other into one that faults.
    unsigned long long address_mask;
};
