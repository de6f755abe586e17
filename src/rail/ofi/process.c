/* What holds for the whole process, with or without libfabric. */
#include <dirent.h>

#include "rail/ofi/ofi.h"

static atomic_bool halted;

static bool has_entries(const char *path)
{
    DIR *folder = opendir(path);
    const struct dirent *entry = NULL;
    while (folder && (entry = readdir(folder)) && entry->d_name[0] == '.')
        continue;
    if (folder)
        closedir(folder);
    return entry != NULL;
}

bool ofi_sees_hardware(void)
{
    return has_entries("/sys/class/infiniband") || has_entries("/sys/class/cxi");
}

void ofi_halt(void)
{
    halted = true;
}

bool ofi_is_halted(void)
{
    return atomic_load_explicit(&halted, memory_order_relaxed);
}
