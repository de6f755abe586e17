/* The one data step, shared by any number of threads. A thread reads all sources of its elements
 * before it writes any, so a destination may be a source. */
#ifndef DEVICE_CUDA_COMBINE_CUH
#define DEVICE_CUDA_COMBINE_CUH

#include "device/cuda/element.cuh"
#include "device/script.h"

/* A combine with its operands found, in shared memory. Destinations follow the k sources. */
struct work {
    char *operands[2 * SCRIPT_RANKS];
    union scale scales[SCRIPT_RANKS];
    uint8_t traits[2 * SCRIPT_RANKS];
    uint64_t count;
    int k, m, op, divisor;
};

/* This thread's place among all that share the work. */
struct worker {
    uint32_t index, total;
    uint64_t from = 0, to = 0; /* of a reduction: elements into the sources and the destinations */
};

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) pack {
    T at[N];
};

#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#define EACH_IN_BLOCK(i, first, end) for (int i = (first) + threadIdx.x; i < (end); i += blockDim.x)

/* ---- Moving bytes ---- */

template <class T>
INLINE void copy_units(char *const *to, int m, const char *from, uint64_t first, uint64_t end,
                       worker me)
{
    constexpr int AHEAD = 4;
    for (uint64_t i = first + me.index; i < end; i += (uint64_t)AHEAD * me.total) {
        T units[AHEAD] = {};
        EACH (u, AHEAD)
            if (i + u * me.total < end)
                units[u] = ((const T *)from)[i + u * me.total];
        for (int d = 0; d < m; d++)
            EACH (u, AHEAD)
                if (i + u * me.total < end && to[d] != from)
                    ((T *)to[d])[i + u * me.total] = units[u];
    }
}

template <class T>
INLINE void exchange_units(const work &w, uint64_t first, uint64_t end, worker me)
{
    for (uint64_t i = first + me.index; i < end; i += me.total) {
        T a = ((const T *)w.operands[0])[i], b = ((const T *)w.operands[1])[i];
        ((T *)w.operands[2])[i] = a;
        ((T *)w.operands[3])[i] = b;
    }
}

/* Calls `move` with the widest unit that the addresses allow, and then with the bytes left over. */
template <class Move> INLINE void in_units(uintptr_t addresses, uint64_t bytes, Move move)
{
    uint64_t unit = addresses % 16 == 0 ? 16 : addresses % 4 == 0 ? 4 : 1;
    if (unit == 16)
        move(uint4(), 0, bytes / 16);
    else if (unit == 4)
        move(uint32_t(), 0, bytes / 4);
    move(uint8_t(), unit == 1 ? 0 : bytes & -unit, bytes);
}

INLINE uintptr_t address_bits(char *const *addresses, int count)
{
    uintptr_t bits = 0;
    for (int i = 0; i < count; i++)
        bits |= (uintptr_t)addresses[i];
    return bits;
}

INLINE void copy_bytes(char *const *to, int m, const char *from, uint64_t bytes, worker me)
{
    in_units(address_bits(to, m) | (uintptr_t)from, bytes,
             [&](auto unit, uint64_t first, uint64_t end) {
                 copy_units<decltype(unit)>(to, m, from, first, end, me);
             });
}

INLINE void exchange_bytes(const work &w, uint64_t bytes, worker me)
{
    in_units(address_bits(w.operands, 4), bytes, [&](auto unit, uint64_t first, uint64_t end) {
        exchange_units<decltype(unit)>(w, first, end, me);
    });
}

/* ---- Reducing ---- */

/* The elements that one thread has in hand: `valid` of them, from `first` on. */
struct span {
    uint64_t first;
    int valid;
};

template <class T, int N> INLINE pack<T, N> load(const char *operand, span s)
{
    const T *from = (const T *)operand + s.first;
    if (s.valid == N && (uintptr_t)from % alignof(pack<T, N>) == 0)
        return *(const pack<T, N> *)from;
    pack<T, N> loaded = {};
    EACH (i, N)
        if (i < s.valid)
            loaded.at[i] = from[i];
    return loaded;
}

template <class T, int N> INLINE void store(char *operand, span s, const pack<T, N> &value)
{
    T *to = (T *)operand + s.first;
    if (s.valid == N && (uintptr_t)to % alignof(pack<T, N>) == 0) {
        *(pack<T, N> *)to = value;
        return;
    }
    EACH (i, N)
        if (i < s.valid)
            to[i] = value.at[i];
}

/* The canonical tree over k sources, as a binary counter of twigs, which have `TWIG` of them: each
 * carry joins two equal subtrees, and the last twig gathers all that are left. */
template <class T, int TWIG, class Twig, class Fold>
INLINE T canonical_tree(int k, Twig twig, Fold fold)
{
    T waiting[6 - TWIG];
    static_assert(SCRIPT_RANKS <= TWIG << (6 - TWIG), "one level for each bit of a twig's number");
    for (int number = 0, depth = 0;; number++) {
        T x = twig(TWIG * number);
        bool last = TWIG * number + TWIG >= k;
        for (int carry = number; last ? depth > 0 : carry & 1; carry >>= 1) {
            T left = waiting[--depth];
            fold(left, x);
            x = left;
        }
        if (last)
            return x;
        waiting[depth++] = x;
    }
}

template <class E> struct reduction {
    using raw = typename E::raw;
    using wide = typename E::wide;
    static constexpr int N = sizeof(raw) == 1 ? 8 : 16 / sizeof(raw);
    static constexpr bool WIDENS = sizeof(wide) > sizeof(raw);
    using terms = pack<wide, N>;

    INLINE terms fetch(const work &w, int source, span s)
    {
        if (WIDENS && w.traits[source] & TRAIT_WIDE)
            return load<wide, N>(w.operands[source], s);
        pack<raw, N> stored = load<raw, N>(w.operands[source], s);
        terms widened;
        EACH (i, N)
            widened.at[i] = E::widen(stored.at[i]);
        return widened;
    }

    INLINE void scale(const work &w, int source, terms &x)
    {
        if (std::is_same_v<E, bool_element> || !(w.traits[source] & TRAIT_SCALED))
            return;
        wide factor;
        memcpy(&factor, &w.scales[source], sizeof factor);
        EACH (i, N)
            x.at[i] = operate<COVEY_PROD>(x.at[i], factor);
    }

    template <covey_op op> INLINE void apply(terms &a, const terms &b)
    {
        EACH (i, N)
            a.at[i] = operate<op>(a.at[i], b.at[i]);
    }

    INLINE void fold(int op, terms &a, const terms &b)
    {
        constexpr bool INTEGER = std::is_integral_v<wide>;
        if (op == COVEY_PROD)
            apply<COVEY_PROD>(a, b);
        else if (op == COVEY_MIN)
            apply<COVEY_MIN>(a, b);
        else if (op == COVEY_MAX)
            apply<COVEY_MAX>(a, b);
        else if (INTEGER && op == COVEY_AND)
            apply<COVEY_AND>(a, b);
        else if (INTEGER && op == COVEY_OR)
            apply<COVEY_OR>(a, b);
        else if (INTEGER && op == COVEY_XOR)
            apply<COVEY_XOR>(a, b);
        else
            apply<COVEY_SUM>(a, b);
    }

    /* Both loads are under way before either is used. */
    INLINE terms pair(const work &w, int left, span s)
    {
        bool alone = left + 1 == w.k;
        terms a = fetch(w, left, s), b = alone ? terms{} : fetch(w, left + 1, s);
        scale(w, left, a);
        if (!alone) {
            scale(w, left + 1, b);
            fold(w.op, a, b);
        }
        return a;
    }

    INLINE terms tree(const work &w, span s)
    {
        return canonical_tree<terms, 2>(
            w.k, [&](int left) { return pair(w, left, s); },
            [&](terms &a, const terms &b) { fold(w.op, a, b); });
    }

    INLINE void deliver(const work &w, span s, const terms &x)
    {
        pack<raw, N> narrowed;
        EACH (i, N)
            narrowed.at[i] = E::narrow(x.at[i]);
        for (int d = w.k; d < w.k + w.m; d++)
            if (WIDENS && w.traits[d] & TRAIT_WIDE)
                store(w.operands[d], s, x);
            else
                store(w.operands[d], s, narrowed);
    }

    static __device__ __noinline__ void run(const work &w, worker me)
    {
        __builtin_assume(__isShared(&w));
        for (uint64_t at = (uint64_t)me.index * N; at < w.count; at += (uint64_t)me.total * N) {
            int valid = w.count - at < N ? (int)(w.count - at) : N;
            terms x = tree(w, {me.from + at, valid});
            if (w.divisor > 1)
                EACH (i, N)
                    x.at[i] = (wide)(x.at[i] / (wide)w.divisor);
            deliver(w, {me.to + at, valid}, x);
        }
    }
};

INLINE void reduce(int dtype, const work &w, worker me)
{
#define REDUCE_CASE(id, name, bytes, type_class) \
    case COVEY_##id:                             \
        return reduction<name##_element>::run(w, me);
    switch (dtype) {
        DTYPES(REDUCE_CASE)
    }
}

#endif
