// Runs a kernel by looping over its blocks and threads. Threads that meet at a barrier are coroutines.
#pragma once

#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include "place.h"

struct Kernel {
    LaunchState* state;
    int argument_count;
    void (*call)(const unsigned long long*);
};

class Blocks {
   public:
    static void run(const Kernel& kernel, const unsigned long long* words, unsigned blocks, unsigned threads, unsigned long long mask) {
        running = {kernel.call, words};
        LaunchState& state = *kernel.state;
        state = {{0}, {0}, {blocks}, wait_at_barrier, mask};
        while (fibres.size() < threads) fibres.push_back(std::unique_ptr<Fibre>(new Fibre));
        // Backwards, so that nothing relies on the order.
        for (state.block.x = blocks; state.block.x-- > 0;) run_block(state, threads);
    }

   private:
    struct Fibre {
        ucontext_t context;
        bool has_ended;
        char stack[256 << 10];
    };

    struct Running {
        void (*call)(const unsigned long long*);
        const unsigned long long* words;
    };

    static inline Running running;
    static inline std::vector<std::unique_ptr<Fibre>> fibres;
    static inline ucontext_t scheduler;
    static inline Fibre* current;

    static void run_block(LaunchState& state, unsigned threads) {
        // If one thread meets no barrier, none may, and the rest are plain calls.
        state.thread.x = threads - 1;
        if (start(*fibres[state.thread.x])) {
            while (state.thread.x-- > 0) running.call(running.words);
            return;
        }
        unsigned ended = 0;
        while (state.thread.x-- > 0) ended += start(*fibres[state.thread.x]);
        while (ended == 0) {
            for (state.thread.x = threads; state.thread.x-- > 0;) ended += resume(*fibres[state.thread.x]);
        }
        if (ended < threads) fail_at_barrier();
    }

    // Both return whether the thread has ended.
    static bool start(Fibre& fibre) {
        getcontext(&fibre.context);
        fibre.context.uc_stack = {fibre.stack, 0, sizeof fibre.stack};
        fibre.context.uc_link = &scheduler;
        fibre.has_ended = false;
        makecontext(&fibre.context, body, 0);
        return resume(fibre);
    }

    static bool resume(Fibre& fibre) {
        current = &fibre;
        swapcontext(&scheduler, &fibre.context);
        current = nullptr;
        return fibre.has_ended;
    }

    static void body() {
        running.call(running.words);
        current->has_ended = true;
    }

    static void wait_at_barrier() {
        if (!current) fail_at_barrier();
        swapcontext(&current->context, &scheduler);
    }

    [[noreturn]] static void fail_at_barrier() {
        std::fputs("emulator: only some threads of a block came to a barrier\n", stderr);
        std::abort();
    }
};
