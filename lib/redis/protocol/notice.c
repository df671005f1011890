/* Encodes and decodes invalidations. */
#include "redis/protocol/notice.h"

enum { STYLE = 15, ID = 16, NUMBER = 24, MARK = 29 }; /* offsets */

struct ofr_bytes ofr_write_notice(char *buffer, const struct ofr_notice *notice, size_t partitions)
{
    memset(buffer, 0, OFR_NOTICE_HEADER);
    snprintf(buffer, ID + 1, "%c0f1197a27171%02x%c", notice->scope, (uint8_t)partitions,
             notice->soft ? '~' : '#');
    for (int i = 0; i < NUMBER - ID; i++)
        buffer[ID + i] = (char)(notice->id >> (56 - 8 * i));
    *(char *)mempcpy(buffer + OFR_NOTICE_HEADER, notice->name.data, notice->name.size) = '\0';
    return (struct ofr_bytes){buffer, OFR_NOTICE_HEADER + notice->name.size};
}

struct ofr_notice ofr_read_notice(struct ofr_bytes message)
{
    struct ofr_notice notice = {.scope = OFR_EVERYTHING, .name = {"", 0}};
    const char *bytes = message.data;
    if (message.size < OFR_NOTICE_HEADER ||
        message.size > OFR_NOTICE_HEADER + ONEFLIGHT_MAX_KEY_SIZE)
        return notice;
    if (bytes[0] == OFR_KEY || bytes[0] == OFR_TAG || bytes[0] == OFR_DOUBT) {
        notice.scope = (enum ofr_scope)bytes[0];
        notice.name =
            (struct ofr_bytes){bytes + OFR_NOTICE_HEADER, message.size - OFR_NOTICE_HEADER};
    }
    notice.soft = bytes[STYLE] == '~';
    if (notice.soft || bytes[STYLE] == '#') {
        notice.id = ofr_read_number(bytes + ID, NUMBER - ID);
        notice.number = ofr_read_number(bytes + NUMBER, MARK - NUMBER);
        notice.mark = (uint32_t)ofr_read_number(bytes + MARK, OFR_NOTICE_HEADER - MARK);
    }
    return notice;
}

bool ofr_notice_follows(const struct ofr_notice *notice, const struct ofr_notice *previous)
{
    return notice->number == previous->number + 1 &&
           notice->mark == previous->mark * UINT32_C(1000003) + (uint32_t)notice->id;
}
