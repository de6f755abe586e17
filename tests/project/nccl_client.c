/* Prints the version of whichever NCCL it has loaded. */
#include <stdio.h>

int ncclGetVersion(int *version);

int main(void)
{
    int version = 0;
    int result = ncclGetVersion(&version);
    printf("%d\n", version);
    return result;
}
