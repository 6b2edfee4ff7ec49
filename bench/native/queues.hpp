// The C and C++ queues behind one interface. Each copies a message in, and copies it out.
#pragma once

#include <boost/lockfree/spsc_queue.hpp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <readerwriterqueue/readerwriterqueue.h>

// Concurrency Kit's header is C. It returns `false` as a pointer, and CK_RING_PROTOTYPE does not
// compile as C++, so the functions that it expands to are called here.
#define false 0
#include <ck_ring.h>
#undef false

#include "fences.h"
#include "fifo.h"
#include "fixed_fifo.h"

[[noreturn]] inline void fail(const char *why)
{
    std::fprintf(stderr, "%s\n", why);
    std::_Exit(1);
}

inline void check(int status)
{
    if (status != PYFENCE_OK)
        fail(pyfence_status_text(status));
}

inline void *touched_pages(size_t size)
{
    size_t rounded = (size + 4095) / 4096 * 4096;
    return std::memset(std::aligned_alloc(4096, rounded), 0, rounded);
}

template <size_t Size> struct Message {
    uint64_t words[Size / 8];

    // Every byte is compared. Word by word, 64 bytes would take longer than most queues do.
    bool operator!=(const Message &other) const
    {
        typedef uint64_t Pair __attribute__((vector_size(16), aligned(8), may_alias));
        Pair difference = {};

        if (Size != 64)
            return std::memcmp(words, other.words, Size) != 0;
#pragma GCC unroll 4
        for (size_t i = 0; i < Size / 8; i += 2)
            difference |= *(const Pair *)(words + i) ^ *(const Pair *)(other.words + i);
        return difference[0] | difference[1];
    }
};

template <class M> struct alignas(128) Pyfence {
    pyfence_fifo fifo;

    Pyfence(size_t ring, unsigned flags)
    {
        uint64_t size = pyfence_fifo_nbytes(ring);
        check(pyfence_fifo_create(&fifo, touched_pages(size), size, flags));
    }
    void put(const M &message)
    {
        check(pyfence_fifo_put(&fifo, &message, sizeof message, PYFENCE_FOREVER));
    }
    void get(M &message)
    {
        uint64_t size;
        check(pyfence_fifo_get(&fifo, &message, sizeof message, &size, PYFENCE_FOREVER));
    }
};

template <class M> struct alignas(128) PyfenceFixed {
    pyfence_fixed_fifo fifo;

    PyfenceFixed(size_t ring, unsigned flags)
    {
        uint64_t size = pyfence_fixed_fifo_nbytes(sizeof(M), ring / sizeof(M));
        check(pyfence_fixed_fifo_create(&fifo, touched_pages(size), size, sizeof(M), flags));
    }
    void put(const M &message)
    {
        check(pyfence_fixed_fifo_put(&fifo, &message, sizeof message, PYFENCE_FOREVER));
    }
    void get(M &message)
    {
        check(pyfence_fixed_fifo_get(&fifo, &message, sizeof message, PYFENCE_FOREVER));
    }
};

// The peers do not wait, so their callers retry, after so many pause instructions.
template <class Queue, class M, unsigned Pauses> struct alignas(128) Retrying {
    Queue queue;

    explicit Retrying(size_t ring) : queue(ring / sizeof(M))
    {
    }
    void put(const M &message)
    {
        while (!queue.push(message))
            for (unsigned i = 0; i != Pauses; i++)
                PYFENCE_CPU_RELAX();
    }
    void get(M &message)
    {
        while (!queue.pop(message))
            for (unsigned i = 0; i != Pauses; i++)
                PYFENCE_CPU_RELAX();
    }
};

template <class M> struct Ck {
    alignas(128) ck_ring_t ring;
    alignas(128) void *slots;

    explicit Ck(size_t count) : slots(touched_pages(count * sizeof(M)))
    {
        ck_ring_init(&ring, count);
    }
    bool push(const M &m)
    {
        return _ck_ring_enqueue_sp(&ring, slots, &m, sizeof m, nullptr);
    }
    bool pop(M &m)
    {
        return _ck_ring_dequeue_sc(&ring, slots, &m, sizeof m);
    }
};

// Aligned slots keep a 64-byte message on one cache line, which the default allocator would not.
template <class M> struct alignas(sizeof(M) < 64 ? sizeof(M) : 64) Slot {
    M message;
};

template <class M> struct Boost {
    boost::lockfree::spsc_queue<Slot<M>> queue;

    explicit Boost(size_t count) : queue(count)
    {
    }
    bool push(const M &m)
    {
        return queue.push(reinterpret_cast<const Slot<M> &>(m));
    }
    bool pop(M &m)
    {
        return queue.pop(reinterpret_cast<Slot<M> &>(m));
    }
};

template <class M, size_t Block> struct Moodycamel {
    moodycamel::ReaderWriterQueue<Slot<M>, Block> queue;

    explicit Moodycamel(size_t count) : queue(count - 1)
    {
    }
    bool push(const M &m)
    {
        return queue.try_enqueue(reinterpret_cast<const Slot<M> &>(m));
    }
    bool pop(M &m)
    {
        return queue.try_dequeue(reinterpret_cast<Slot<M> &>(m));
    }
};
