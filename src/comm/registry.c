#include "comm/registry.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list comms = LIST_INIT(comms);

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    list_each (covey_comm, comm, &comms, listed)
        atomic_store(&comm->engine.state, ENGINE_FORKED);
    drop_lock();
}

static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, after_fork_in_child);
}

/* Only a note: later destructors and other threads may still use the communicators. */
__attribute__((destructor)) static void note_exit(void)
{
    witness_note_exit();
    take_lock();
    list_each (covey_comm, comm, &comms, listed)
        if (atomic_load(&comm->engine.state) != ENGINE_FORKED)
            member_note_exit(&comm->member);
    drop_lock();
}

/* libfabric's destructor may run before ours, but this runs before both. */
static void leave_fabric(void)
{
    note_exit();
    mesh_halt_fabrics();
}

static void watch_exit(void)
{
    atexit(leave_fabric);
}

void registry_add(covey_comm *comm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT, once_with_fabric = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (comm->member.mesh && rails_use_fabric(mesh_rails(comm->member.mesh)))
        pthread_once(&once_with_fabric, watch_exit);
    take_lock();
    list_append(&comms, &comm->listed);
    drop_lock();
}

void registry_remove(covey_comm *comm)
{
    take_lock();
    list_remove(&comm->listed);
    drop_lock();
}
