// One trial of a contender in C or C++, printed as JSON. Threads are pinned to two cores.
//
//   native rate|trip QUEUE SIZE RING COUNT
//   native trip flag|flag-pause|line 8 RING COUNT
//   native barrier|lock pyfence|pthread PARTIES 0 COUNT
#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <pthread.h>
#include <string>
#include <thread>
#include <vector>

#include "lock.h"
#include "mbarrier.h"
#include "queues.hpp"

static const char wrong[] = "a message arrived changed or out of order";
static std::string workload, subject;
static uint64_t size, ring, count;
static std::vector<double> tail;

static double now()
{
    using namespace std::chrono;
    return duration<double>(steady_clock::now().time_since_epoch()).count();
}

static void report(double seconds)
{
    std::printf("{\"value\": %g, \"tail\": [", seconds / count);
    for (size_t i = 0; i < tail.size(); i += tail.size() / 5000 + 1)
        std::printf("%s%g", i ? "," : "", tail[i]);
    std::puts("]}");
}

// Runs party(0), party(1), ... on the first two cores: one each if there are two, else sharing.
static void on_two_cores(unsigned parties, std::function<void(unsigned)> party)
{
    cpu_set_t allowed;
    std::vector<int> cores;
    std::vector<std::thread> threads;

    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int core = 0; core < CPU_SETSIZE && cores.size() < 2; core++)
        if (CPU_ISSET(core, &allowed))
            cores.push_back(core);
    if (cores.size() < 2)
        fail("this benchmark needs two cores");
    for (unsigned index = 0; index < parties; index++)
        threads.emplace_back([=] {
            cpu_set_t mine;
            CPU_ZERO(&mine);
            for (unsigned i = 0; i < 2; i++)
                if (parties > 2 || i == index)
                    CPU_SET(cores[i], &mine);
            sched_setaffinity(0, sizeof mine, &mine);
            party(index);
        });
    for (auto &thread : threads)
        thread.join();
}

// Distinct messages in a cycle. Their number is prime, so no lap of a ring repeats.
template <class M> struct Cycle {
    static constexpr unsigned length = sizeof(M) <= 64 ? 251 : 13;
    Slot<M> *slots = new Slot<M>[length];
    unsigned at = 0;

    Cycle()
    {
        uint64_t random = 1;
        for (unsigned i = 0; i < length; i++)
            for (uint64_t &word : slots[i].message.words)
                word = random = random * 6364136223846793005u + 1;
    }
    const M &next()
    {
        return slots[at = at + 1 == length ? 0 : at + 1].message;
    }
    // The next `n`, in a tight loop. All that can be inlined there is, whatever GCC's budget says.
    template <class Use> __attribute__((noinline, flatten)) void each(uint64_t n, Use use)
    {
        while (n) {
            uint64_t run = std::min<uint64_t>(n, length - at);
            for (const Slot<M> *slot = slots + at, *end = slot + run; slot != end; slot++)
                use(slot->message);
            at = (at + run) % length, n -= run;
        }
    }
};

// The clock runs from when the ring has been round once and is empty, until the last message.
template <class M, class Queue> static void rate(Queue &queue)
{
    const uint64_t lap = ring / sizeof(M), block = 251;
    std::atomic<bool> warm(false);
    double began, ended;

    tail.reserve(count / block + 1);
    on_two_cores(2, [&](unsigned index) {
        Cycle<M> cycle;
        auto send = [&](uint64_t n) {
            cycle.each(n, [to = &queue](const M &message) { to->put(message); });
        };
        auto receive = [&](uint64_t n) {
            cycle.each(n, [from = &queue](const M &expected) {
                Slot<M> got;
                if (from->get(got.message), got.message != expected)
                    fail(wrong);
            });
        };
        if (index == 0) {
            send(lap);
            while (!warm)
                PYFENCE_CPU_RELAX();
            send(count);
            return;
        }
        receive(lap);
        double last = began = now();
        warm = true;
        // Only one block in sixteen is timed, so that the clock adds next to nothing.
        for (uint64_t left = count, turn = 0, n; left; left -= n, turn++) {
            if (turn % 16 == 0)
                last = now();
            receive(n = std::min(left, block));
            if (turn % 16 == 0)
                tail.push_back((now() - last) / n);
        }
        ended = now();
    });
    report(ended - began);
}

// Every party calls step() in unison: to warm up, then timed one by one, then timed as a whole.
template <class MakeStep> static void in_unison(unsigned parties, uint64_t warm_up, MakeStep make)
{
    const uint64_t singles = std::min<uint64_t>(count / 4 + 1, 5000);
    double seconds;

    tail.reserve(singles);
    on_two_cores(parties, [&](unsigned index) {
        auto step = make(index);
        for (uint64_t i = 0; i < warm_up; i++)
            step();
        for (uint64_t i = 0; i < singles; i++) {
            double began = index ? 0 : now();
            step();
            if (index == 0)
                tail.push_back(now() - began);
        }
        double began = now();
        for (uint64_t left = count; left; left--)
            step();
        if (index == 0)
            seconds = now() - began;
    });
    report(seconds);
}

template <class M, class Queue> static void trips(Queue &there, Queue &back)
{
    for (Queue *queue : {&there, &back}) {
        Slot<M> any{};
        for (uint64_t i = 0; i < ring / sizeof(M); i++) // touches every page
            queue->put(any.message), queue->get(any.message);
    }
    in_unison(2, std::min<uint64_t>(count, 1000), [&](unsigned index) {
        return [&there, &back, index, cycle = Cycle<M>()]() mutable __attribute__((flatten)) {
            Slot<M> got;
            if (index) {
                there.get(got.message);
                back.put(got.message);
                return;
            }
            const M &sent = cycle.next();
            there.put(sent);
            back.get(got.message);
            if (got.message != sent)
                fail(wrong);
        };
    });
}

// The limit: a word stored by one core and awaited by the other, and another word back, `gap` words
// away. How long a cache line travels depends on its address, so the words move on now and then.
static void flag_trips(unsigned gap, bool pause)
{
    constexpr uint64_t places = 512, stride = 32, stay = 64;
    auto *words = static_cast<std::atomic<uint64_t> *>(touched_pages(places * stride * 8));

    in_unison(2, std::min<uint64_t>(count, 1000), [=](unsigned index) {
        return [=, trip = uint64_t(0)]() mutable {
            auto *there = words + ++trip / stay % places * stride, *back = there + gap;
            if (index == 0)
                there->store(trip, std::memory_order_release);
            while ((index ? there : back)->load(std::memory_order_acquire) != trip)
                if (pause)
                    PYFENCE_CPU_RELAX();
            if (index == 1)
                back->store(trip, std::memory_order_release);
        };
    });
}

// Each party writes the round before the barrier, and checks its neighbour's after it.
template <class Wait> static void barrier_rounds(Wait wait)
{
    auto *rounds = static_cast<std::atomic<uint64_t> *>(touched_pages(size * 256));

    in_unison(size, 10, [=](unsigned index) {
        auto *mine = rounds + index * 32, *next = rounds + (index + 1) % size * 32;
        return [=, round = uint64_t(0)]() mutable {
            round++;
            mine[round % 2 * 16].store(round, std::memory_order_relaxed);
            wait();
            if (next[round % 2 * 16].load(std::memory_order_relaxed) != round)
                fail("a party left the barrier early");
        };
    });
}

static void barrier()
{
    alignas(128) static pthread_barrier_t posix;
    alignas(128) static pyfence_mbarrier ours;

    pthread_barrier_init(&posix, nullptr, size);
    check(pyfence_mbarrier_create(&ours, touched_pages(4096), PYFENCE_MBARRIER_NBYTES, size));
    if (subject == "pthread")
        barrier_rounds([] { pthread_barrier_wait(&posix); });
    else
        barrier_rounds(
            [] { check(pyfence_mbarrier_arrive_and_wait(&ours, nullptr, PYFENCE_FOREVER)); });
}

// The parties share `count` additions to a plain counter.
template <class Lock, class Unlock> static void additions(Lock lock, Unlock unlock)
{
    auto *total = static_cast<uint64_t *>(touched_pages(4096));
    const uint64_t share = count / size + 1;
    std::atomic<uint64_t> ready(0);
    double began;

    on_two_cores(size, [&](unsigned) {
        lock(), unlock();
        if (++ready == size)
            began = now();
        while (ready < size)
            sched_yield();
        for (uint64_t left = share; left; left--)
            lock(), ++*total, unlock();
    });
    if (*total != share * size)
        fail("two threads were in the lock at once");
    report(now() - began);
}

static void lock()
{
    auto *posix = static_cast<pthread_mutex_t *>(touched_pages(4096));
    pthread_mutexattr_t robust;
    pyfence_lock *ours;

    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(posix, &robust);
    check(pyfence_lock_create(&ours, nullptr, 0));
    if (subject == "pthread")
        additions([=] { check(pthread_mutex_lock(posix)); },
                  [=] { check(pthread_mutex_unlock(posix)); });
    else
        additions([=] { check(pyfence_lock_acquire(ours, PYFENCE_FOREVER)); },
                  [=] { check(pyfence_lock_release(ours)); });
}

template <class M, class Queue, class... Options> static bool run(std::string name, Options... o)
{
    if (subject != name)
        return false;
    if (workload == "rate")
        rate<M>(*new Queue(ring, o...));
    else if constexpr (sizeof(M) == 8)
        trips<M>(*new Queue(ring, o...), *new Queue(ring, o...));
    else
        fail("round trips are of 8 bytes");
    return true;
}

template <class M, class Queue> static bool run_peer(std::string name)
{
    return run<M, Retrying<Queue, M, 0>>(name) || run<M, Retrying<Queue, M, 1>>(name + "-pause") ||
           run<M, Retrying<Queue, M, 128>>(name + "-back-off");
}

template <size_t Size> static bool run_queue()
{
    using M = Message<Size>;

    return size == Size &&
           (run<M, Pyfence<M>>("pyfence", 0) || run<M, Pyfence<M>>("pyfence-poll", PYFENCE_POLL) ||
            run<M, PyfenceFixed<M>>("fixed", 0) ||
            run<M, PyfenceFixed<M>>("fixed-poll", PYFENCE_POLL) || run_peer<M, Ck<M>>("ck") ||
            run_peer<M, Boost<M>>("boost") || run_peer<M, Moodycamel<M, 512>>("moodycamel") ||
            run_peer<M, Moodycamel<M, 1 << 24>>("moodycamel-whole"));
}

int main(int argc, char **argv)
{
    if (argc != 6)
        fail("usage: native rate|trip|barrier|lock SUBJECT SIZE RING COUNT");
    workload = argv[1], subject = argv[2];
    size = std::stoull(argv[3]), ring = std::stoull(argv[4]), count = std::stoull(argv[5]);
    if (workload == "barrier")
        barrier();
    else if (workload == "lock")
        lock();
    else if (subject == "flag" || subject == "flag-pause")
        flag_trips(16, subject != "flag");
    else if (subject == "line")
        flag_trips(1, true);
    else if (!run_queue<8>() && !run_queue<64>() && !run_queue<4096>())
        fail("no such queue or size");
}
