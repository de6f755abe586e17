#include "rail/strand.h"

#include <stdarg.h>
#include <stdio.h>

void strand_break(struct strand *strand, const char *format, ...)
{
    if (strand_is_broken(strand))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(strand->fault, sizeof strand->fault, format, arguments);
    va_end(arguments);
    strand_stir(strand);
}
