/* Which units this processor has. */
#include "reduce/unit.h"

#ifdef __x86_64__

#include <cpuid.h>

/* Not every compiler's __builtin_cpu_supports knows F16C. A hypervisor traps CPUID, so the answer
 * is kept. */
static bool has_f16c(void)
{
    static atomic_uint features;
    unsigned eax, ebx, ecx = atomic_load_explicit(&features, memory_order_relaxed), edx;
    if (!ecx && __get_cpuid(1, &eax, &ebx, &ecx, &edx))
        atomic_store_explicit(&features, ecx, memory_order_relaxed);
    return ecx & bit_F16C;
}

static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && has_f16c();
}

static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

#endif

static const struct reducer *reducer_named(enum vector_unit unit)
{
    switch (unit) {
    case VECTOR_SCALAR:
        return &scalar_reducer;
#ifdef __x86_64__
    case VECTOR_AVX2:
        return has_avx2() ? &avx2_reducer : NULL;
    case VECTOR_AVX512:
        return has_avx512() ? &avx512_reducer : NULL;
#else
    case VECTOR_NEON:
        return &neon_reducer;
#endif
    default:
        return NULL;
    }
}

const struct reducer *reducer_get(enum vector_unit unit)
{
    if (unit != VECTOR_AUTO)
        return reducer_named(unit);
    /* Later units are better. */
    const struct reducer *best = NULL;
    for (unit = VECTOR_END - 1; !best; unit--)
        best = reducer_named(unit);
    return best;
}
