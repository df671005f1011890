/* libFuzzer's target: reads and replays each input as a file, and as the records of a valid block.
 */
#include "recording/rerun.h"

#include <endian.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_file(void *bytes, size_t size)
{
    FILE *file = fmemopen(bytes, size, "rb");
    struct recording recording;
    recording_read(&recording, file);
    fclose(file);
    uint64_t explained = 0;
    for (size_t cause = 0; cause < CAUSES; cause++)
        explained += recording.causes[cause].loads;
    if (explained != recording.live.whole.loads)
        abort();
    if (recording.step_count) {
        struct trial trial = recorded_trial(&recording);
        trial.ttl_factor = size % 2 ? 1 : 4;
        trial.ttl = size % 3 ? 0 : ONEFLIGHT_SECOND;
        struct tally replayed = rerun(&recording, &trial).whole;
        if (replayed.gets != recording.live.whole.gets || replayed.hits > replayed.gets)
            abort();
    }
    recording_free(&recording);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct start {
        struct of_recording_header header;
        struct of_recording_block block;
    } *start = calloc(1, sizeof *start + size);
    if (!start || size <= sizeof *start) {
        free(start);
        return 0;
    }
    try_file(memcpy(start, data, size), size);
    uint32_t records = (uint32_t)(size - sizeof *start);
    *start = (struct start){
        {htobe64(OF_RECORDING_SIGNATURE), htobe64(OF_RECORDING_VERSION)},
        {0, htobe32(records), htobe64(of_recording_checksum(0, start + 1, records))}};
    try_file(start, size);
    free(start);
    return 0;
}
