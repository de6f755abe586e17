#include "member/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "net/auth.h"
#include "net/forks.h"
#include "net/memfile.h"
#include "net/socket.h"

/* This list and the counts of users change only while forks are held. */
static struct list segments = LIST_INIT(segments);

static size_t areas_offset(const struct member_spec *spec)
{
    size_t per_rank = sizeof(struct seat) + sizeof(struct trace_record);
    size_t table = spec->mates.count == spec->size ? table_bytes(spec->size) : 0;
    return round_up(sizeof(struct segment_header) + (size_t)spec->mates.count * per_rank + table,
                    (size_t)getpagesize());
}

static size_t total_bytes(const struct member_spec *spec)
{
    return areas_offset(spec) + (size_t)spec->mates.count * spec->area_bytes;
}

static covey_status map(struct segment *segment, const struct member_spec *spec)
{
    segment->bytes = total_bytes(spec);
    void *base = NULL;
    TRY(memfile_map(segment->fd, segment->bytes, &base));
    segment->header = base;
    segment->seats = (void *)(segment->header + 1);
    segment->records = (void *)(segment->seats + spec->mates.count);
    segment->table = segment->records + spec->mates.count;
    segment->areas = (char *)base + areas_offset(spec);
    /* A core dump would allocate every page that nobody has touched. */
    madvise(segment->areas, segment->bytes - areas_offset(spec), MADV_DONTDUMP);
    return COVEY_OK;
}

static covey_status receive_file(struct segment *segment, const struct member_spec *spec,
                                 int socket)
{
    struct stat file;
    segment->fd = socket_receive_descriptor(socket);
    if (segment->fd < 0 || fstat(segment->fd, &file) != 0)
        return error_system("cannot receive the shared memory from rank %d",
                            mates_rank(&spec->mates, 0));
    if ((size_t)file.st_size != total_bytes(spec))
        return error_set(COVEY_ERR_MISMATCH,
                         "rank %d made %zu bytes of shared memory, but rank %d expects %zu; give "
                         "all ranks the same build of Covey",
                         mates_rank(&spec->mates, 0), (size_t)file.st_size, spec->rank,
                         total_bytes(spec));
    return COVEY_OK;
}

static struct segment *find(const struct segment_id *id)
{
    list_each (struct segment, segment, &segments, node)
        if (!segment_is_inherited(segment) && memcmp(&segment->id, id, sizeof *id) == 0)
            return segment;
    return NULL;
}

/* `socket` is -1 for a file that does not exist yet. */
static covey_status add(const struct member_spec *spec, const struct segment_id *id, int socket,
                        struct segment **out)
{
    struct segment *segment = calloc(1, sizeof *segment);
    if (!segment)
        return error_no_memory();
    segment->fd = -1;
    covey_status status = socket < 0 ? memfile_make(total_bytes(spec), &segment->fd)
                                     : receive_file(segment, spec, socket);
    if (status == COVEY_OK)
        status = map(segment, spec);
    if (status != COVEY_OK) {
        if (segment->fd >= 0)
            forks_close(segment->fd);
        free(segment);
        return status;
    }
    segment->id = *id;
    segment->generation = forks_generation();
    list_append(&segments, &segment->node);
    *out = segment;
    return COVEY_OK;
}

static struct flock lock_of(int seat)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = seat, .l_len = 1};
}

static covey_status take_seat(struct member *member, const struct member_spec *spec,
                              struct segment *segment)
{
    struct flock lock = lock_of(spec->mates.seat);
    while (fcntl(segment->fd, F_SETLK, &lock) != 0)
        if (errno != EINTR)
            return error_system("cannot lock the shared memory");
    *member = (struct member){
        .areas = segment->areas, .area_bytes = spec->area_bytes, .segment = segment};
    member->timeout = spec->timeout;
    member->warn_after = spec->warn_after;
    member->silence = spec->silence ? spec->silence : FOREVER;
    trace_init(&member->trace, segment->records, spec->mates, spec->size, spec->name);
    atomic_store(&segment->local[spec->mates.seat], true);
    atomic_store(&segment->seats[spec->mates.seat].taken, 1);
    return COVEY_OK;
}

covey_status segment_receive(struct member *member, const struct member_spec *spec,
                             const struct segment_id *id, int socket)
{
    forks_hold();
    struct segment *segment = find(id);
    covey_status status = segment ? COVEY_OK : add(spec, id, socket, &segment);
    if (status == COVEY_OK)
        segment->users++;
    forks_release();
    TRY(status);
    status = take_seat(member, spec, segment);
    if (status != COVEY_OK)
        segment_release(segment);
    return status;
}

covey_status segment_create(struct member *member, const struct member_spec *spec)
{
    struct segment_id id;
    TRY(auth_random(&id, sizeof id));
    return segment_receive(member, spec, &id, -1);
}

void segment_release(struct segment *segment)
{
    bool inherited = segment_is_inherited(segment);
    forks_hold();
    bool last = --segment->users == 0;
    if (last)
        list_remove(&segment->node);
    if (last && !inherited)
        forks_close(segment->fd);
    forks_release();
    if (!last)
        return;
    if (!inherited) /* frees the pages, which is too slow to do under the lock */
        munmap(segment->header, segment->bytes);
    free(segment);
}

bool segment_is_inherited(const struct segment *segment)
{
    return segment->generation != forks_generation();
}

bool segment_is_vacated(const struct segment *segment, int seat)
{
    /* A process does not see its own locks. */
    if (!atomic_load(&segment->seats[seat].taken) || atomic_load(&segment->local[seat]))
        return false;
    struct flock lock = lock_of(seat);
    return fcntl(segment->fd, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}
