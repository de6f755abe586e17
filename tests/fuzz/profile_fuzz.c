/* Any bytes as a profile. One that is read prints as one that steers alike. */
#include "algo/profile.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct profile profile, again;
    static char contents[PROFILE_MOST_BYTES];
    static const char *const heads[] = {"", "version: 1\n", "version: 1\nallreduce: 4, all, "};
    struct text text = TEXT(contents);
    text_add(&text, "%s", heads[size % LENGTH(heads)]);
    size = min_size(size, sizeof contents / 2);
    memcpy(contents + text.length, data, size);
    if (profile_parse("it", contents, text.length + size, &profile) != COVEY_OK)
        return 0;
    text = TEXT(contents);
    profile.processor[0] = '\0';
    profile_print(&text, &profile);
    covey_status status = profile_parse("it", contents, text.length, &again);
    assert(status == COVEY_OK && profile_digest(&again) == profile_digest(&profile));
    return 0;
}
