#include "support/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/dice.h"
#include "support/job.h"

/* Contents repeat after this many elements, which keeps the reference cheap for long blocks. It is
 * prime, so that no slice or share that lands in the wrong place looks right. */
#define PERIOD 509

const struct verb_facts verbs[VERBS] = {
    [DO_ALLREDUCE] = {"allreduce", ONE_BLOCK, ONE_BLOCK, REDUCES},
    [DO_REDUCE] = {"reduce", ONE_BLOCK, ONE_BLOCK, REDUCES | ROOT_RECEIVES},
    [DO_BROADCAST] = {"broadcast", ONE_BLOCK, ONE_BLOCK, ROOT_SENDS},
    [DO_REDUCE_SCATTER] = {"reduce_scatter", BLOCK_PER_RANK, ONE_BLOCK, REDUCES},
    [DO_ALLGATHER] = {"allgather", ONE_BLOCK, BLOCK_PER_RANK, 0},
    [DO_GATHER] = {"gather", ONE_BLOCK, BLOCK_PER_RANK, ROOT_RECEIVES},
    [DO_SCATTER] = {"scatter", BLOCK_PER_RANK, ONE_BLOCK, ROOT_SENDS},
    [DO_ALLTOALL] = {"alltoall", BLOCK_PER_RANK, BLOCK_PER_RANK, 0},
    [DO_BARRIER] = {"barrier", NO_BLOCK, NO_BLOCK, 0},
    [DO_REDUCE_SCATTERV] = {"reduce_scatterv", BLOCK_PER_RANK, ONE_BLOCK, REDUCES | UNEVEN},
    [DO_ALLGATHERV] = {"allgatherv", ONE_BLOCK, BLOCK_PER_RANK, UNEVEN},
    [DO_GATHERV] = {"gatherv", ONE_BLOCK, BLOCK_PER_RANK, ROOT_RECEIVES | UNEVEN},
    [DO_SCATTERV] = {"scatterv", BLOCK_PER_RANK, ONE_BLOCK, ROOT_SENDS | UNEVEN},
    [DO_ALLTOALLV] = {"alltoallv", BLOCK_PER_RANK, BLOCK_PER_RANK, UNEVEN},
    [DO_SEND] = {"send", ONE_BLOCK, NO_BLOCK, 0},
    [DO_RECV] = {"recv", NO_BLOCK, ONE_BLOCK, 0},
    [DO_RECV_ANY] = {"recv_any", NO_BLOCK, ONE_BLOCK, 0},
};

void recipe_describe(const struct recipe *recipe, char *text, size_t bytes)
{
    static const char *const manners[] = {"blocking", "non-blocking", "persistent"};
    static const char *const blocks[] = {"packed", "gapped", "shuffled", "equal"};
    snprintf(text, bytes,
             "%s %s%s of %zu x %s, %s, root %d, peer %d, tag %d, %s, offset %d, seed %" PRIu64,
             manners[recipe->manner], recipe->in_place ? "in-place " : "", verbs[recipe->verb].name,
             recipe->count, reference_dtype_name(recipe->dtype), reference_op_name(recipe->op),
             recipe->root, recipe->peer, recipe->tag, blocks[recipe->blocks], recipe->offset,
             recipe->seed);
}

size_t recipe_count(const struct recipe *recipe, int from, int to)
{
    const struct verb_facts *verb = &verbs[recipe->verb];
    if (!(verb->traits & UNEVEN) || recipe->blocks == EQUAL)
        return recipe->count;
    uint64_t a = verb->recv == BLOCK_PER_RANK ? (uint64_t)from : 0;
    uint64_t b = verb->send == BLOCK_PER_RANK ? (uint64_t)to : 0;
    /* In place, both directions between two ranks share a block. */
    bool mirrored = recipe->verb == DO_ALLTOALLV && recipe->in_place && a > b;
    uint64_t pair = mirrored ? b << 32 | a : a << 32 | b;
    uint64_t draw = dice_mix(recipe->seed, pair);
    if (draw % 5 < 2)
        return draw % 5 * recipe->count;
    return draw / 5 % (recipe->count + 1);
}

struct factor recipe_scale(const struct recipe *recipe, int rank)
{
    bool is_element = (recipe->seed + (uint64_t)rank) % 2;
    covey_dtype dtype = is_element ? recipe->dtype : reference_scale_dtype(recipe->dtype);
    uint64_t bits =
        reference_rounds(dtype, COVEY_PREMUL_SUM)
            ? reference_encode(dtype, (rank % 3 == 1 ? -1.0 : 1.0) * (rank + 1) / 7)
            : dice_mix(recipe->seed, (uint64_t)rank) >> (64 - 8 * reference_size(dtype));
    return (struct factor){is_element, dtype, bits};
}

static uint64_t widened_scale(const struct recipe *recipe, int rank)
{
    struct factor factor = recipe_scale(recipe, rank);
    covey_dtype wide = reference_scale_dtype(recipe->dtype);
    return factor.dtype == wide
               ? factor.bits
               : reference_encode(wide, reference_decode(factor.dtype, factor.bits));
}

/* A rank with a single block gives all others the same. */
static uint64_t block_seed(const struct recipe *recipe, int round, int to)
{
    uint64_t block = verbs[recipe->verb].send == BLOCK_PER_RANK ? (uint64_t)to : 0;
    return dice_mix(dice_mix(recipe->seed, (uint64_t)round), block);
}

static void repeat(char *block, size_t count, size_t width)
{
    for (size_t done = PERIOD; done < count; done *= 2)
        memcpy(block + done * width, block, (count - done < done ? count - done : done) * width);
}

void recipe_block(const struct recipe *recipe, int round, int from, int to, void *out)
{
    size_t count = recipe_count(recipe, from, to), width = reference_size(recipe->dtype);
    uint64_t seed = block_seed(recipe, round, to);
    for (size_t i = 0; i < count && i < PERIOD; i++) {
        uint64_t bits = reference_input(recipe->dtype, dice_mix(seed, i), from);
        memcpy((char *)out + i * width, &bits, width);
    }
    repeat(out, count, width);
}

struct terms {
    uint64_t bits[JOB_MAX_RANKS];
    uint64_t scales[JOB_MAX_RANKS];
};

static void draw_terms(const struct recipe *recipe, uint64_t seed, int ranks, struct terms *terms)
{
    for (int from = 0; from < ranks; from++) {
        terms->bits[from] = reference_input(recipe->dtype, seed, from);
        terms->scales[from] = recipe->op == COVEY_PREMUL_SUM ? widened_scale(recipe, from) : 0;
    }
}

void recipe_reduction(const struct recipe *recipe, int round, int ranks, int to, void *out)
{
    size_t count = recipe_count(recipe, 0, to), width = reference_size(recipe->dtype);
    uint64_t seed = block_seed(recipe, round, to);
    for (size_t i = 0; i < count && i < PERIOD; i++) {
        struct terms terms;
        draw_terms(recipe, dice_mix(seed, i), ranks, &terms);
        uint64_t bits =
            reference_reduce(recipe->dtype, recipe->op, terms.bits, terms.scales, ranks);
        memcpy((char *)out + i * width, &bits, width);
    }
    repeat(out, count, width);
}

static bool admits(const struct recipe *recipe, uint64_t seed, int ranks, uint64_t result)
{
    struct terms terms;
    draw_terms(recipe, seed, ranks, &terms);
    return reference_admits(recipe->dtype, recipe->op, terms.bits, terms.scales, ranks, result);
}

uint64_t recipe_reorder(const struct recipe *recipe, int round, int ranks, int to, const void *got,
                        void *due)
{
    size_t count = recipe_count(recipe, 0, to), width = reference_size(recipe->dtype);
    uint64_t seed = block_seed(recipe, round, to), digest = 0;
    struct {
        bool known;
        uint64_t bits;
    } admitted[PERIOD] = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = 0, canonical = 0;
        memcpy(&bits, (const char *)got + i * width, width);
        memcpy(&canonical, (char *)due + i * width, width);
        if (reference_same(recipe->dtype, bits, canonical))
            continue;
        size_t at = i % PERIOD;
        if (!(admitted[at].known && admitted[at].bits == bits) &&
            !admits(recipe, dice_mix(seed, at), ranks, bits))
            break;
        admitted[at].known = true;
        admitted[at].bits = bits;
        memcpy((char *)due + i * width, &bits, width);
        digest =
            dice_mix(dice_mix(digest, i), isnan(reference_decode(recipe->dtype, bits)) ? 1 : bits);
    }
    return digest;
}

uint64_t recipe_fingerprint(const struct recipe *recipe, int round, int to)
{
    const uint64_t facts[] = {recipe->verb,  recipe->dtype,          recipe->op,
                              recipe->count, (uint64_t)recipe->root, recipe->blocks == EQUAL};
    uint64_t print = block_seed(recipe, round, to);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        print = dice_mix(print, facts[i]);
    return print;
}
