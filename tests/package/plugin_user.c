/* Loads a network plugin as NCCL does, and prints its name and that of its first device. */
#include <dlfcn.h>
#include <stdio.h>

#include "plugin/abi.h"

static void show(int level, unsigned long about, const char *file, int line, const char *format,
                 ...)
{
    (void)level, (void)about;
    fprintf(stderr, "%s:%d: %s\n", file, line, format);
}

int main(int argc, char **argv)
{
    void *library = dlopen(argv[argc - 1], RTLD_NOW), *context;
    const struct nccl_net_v12 *net = library ? dlsym(library, "ncclNetPlugin_v12") : NULL;
    if (!net) {
        puts(dlerror());
        return 1;
    }
    struct nccl_properties_v12 device;
    if (net->init(&context, 1, NULL, show, NULL) || net->getProperties(0, &device))
        return 1;
    printf("%s %s\n", net->name, device.name);
    return net->finalize(context);
}
