/* Usage: blueprint LINE. Prints hwloc's XML for a machine, in the words of unit/blueprint.h. */
#include "unit/blueprint.h"

int main(int argc, char **argv)
{
    struct blueprint print = {.domain_step = 0x100}; /* no real GPU has such an address */
    if (argc != 2)
        return 2;
    blueprint_write(&print, argv[1], stdout);
    return 0;
}
