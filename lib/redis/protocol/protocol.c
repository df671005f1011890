/* Writes the tier's commands and messages, and reads the answers. */
#include "redis/protocol/protocol.h"

#include <inttypes.h>

static const char source[] = {
#include "script.inc"
    0};

/* ---- Errors ---- */

/* An error counts as lasting only if it is known to be, for providers have words of their own for
 * passing trouble. */
enum ofr_error ofr_classify(const char *error)
{
    static const char *const codes[][12] = {
        [OFR_ERROR_MOVED] = {"MOVED "},
        [OFR_ERROR_ASK] = {"ASK "},
        [OFR_ERROR_NO_SCRIPT] = {"NOSCRIPT "},
        [OFR_ERROR_BEHIND] = {"BEHIND "},
        [OFR_ERROR_UNFIT] = {"TRYAGAIN ", "READONLY ", "CLUSTERDOWN ", "MASTERDOWN ", "LOADING ",
                             "BUSY ", "MISCONF ", "NOREPLICAS "},
        [OFR_ERROR_MISFIT] = {"PARTITIONS "},
        [OFR_ERROR_LASTING] = {"NOAUTH ", "WRONGPASS ", "NOPERM ", "ERR invalid ", "ERR AUTH ",
                               "ERR Client sent AUTH", "ERR unknown ", "ERR unsupported ",
                               "ERR ACL ", "ERR The user ", "ERR DB index ", "ERR SELECT "},
    };
    /* Redis 6 wraps an error from within a script, as "ERR Error running script ...: -OOM ...". */
    const char *wrapped = ofr_starts_with(error, "ERR Error running") ? strstr(error, " -") : NULL;
    for (size_t meaning = 0; meaning < OFR_COUNT(codes); meaning++)
        for (size_t i = 0; i < OFR_COUNT(*codes) && codes[meaning][i]; i++)
            if (ofr_starts_with(wrapped ? wrapped + 2 : error, codes[meaning][i]))
                return (enum ofr_error)meaning;
    return OFR_ERROR_OTHER;
}

struct ofr_problem ofr_refusal(const struct ofr_connection *connection, const char *what,
                               const char *error)
{
    enum ofr_error meaning = ofr_classify(error);
    return ofr_node_problem(&connection->node,
                            meaning == OFR_ERROR_LASTING || meaning == OFR_ERROR_MISFIT, what,
                            error);
}

/* An error may quote the command with its password, so only its first plain words are passed on. */
struct ofr_problem ofr_login_refusal(const struct ofr_connection *connection, const char *error)
{
    bool lasting = ofr_classify(error) == OFR_ERROR_LASTING;
    const char *echo = strcasestr(error, "auth");
    int plain = (int)of_earlier((int64_t)strcspn(error, "'\"`:"), echo ? echo - error : INT8_MAX);
    struct ofr_problem words = ofr_problem(false, "%.*s", plain, error);
    return ofr_node_problem(&connection->node, lasting, "cannot log in to Redis",
                            lasting ? "it rejects the user or password" : words.text);
}

/* ---- Commands ---- */

bool ofr_send_login(struct ofr_connection *connection, const struct ofr_password *password,
                    ofr_reply_handler *handler, void *context)
{
    const char *user = password->user, *secret = password->secret;
    if (user)
        ofr_connection_say(connection, OFR_WORDS("AUTH", user, secret ? secret : ""), handler,
                           context);
    else if (secret)
        ofr_connection_say(connection, OFR_WORDS("AUTH", secret), handler, context);
    return user || secret;
}

void ofr_send_script(struct ofr_connection *connection, ofr_reply_handler *handler, void *context)
{
    ofr_connection_say(connection, OFR_WORDS("SCRIPT", "LOAD", source), handler, context);
}

void ofr_send_knock(struct ofr_session *session, ofr_reply_handler *handler, void *context)
{
    char key[OFR_NAME_SIZE + 4];
    snprintf(key, sizeof key, "%snone", session->names->keys);
    ofr_connection_say(session->connection, OFR_WORDS("DEL", key), handler, context);
}

/* ---- Operations ---- */

struct number {
    char text[24];
};

static struct ofr_bytes number(struct number *buffer, int64_t value)
{
    snprintf(buffer->text, sizeof buffer->text, "%" PRId64, value);
    return ofr_text(buffer->text);
}

static const struct ofr_bytes nothing = {"", 0};

/* The script is told the `key` and the name of one `extra` Redis key. At least one of the keys that
 * a call declares does not exist, so that a node refuses it while the slot is migrating. */
struct operation {
    const char *name;
    struct ofr_bytes key;
    const char *extra; /* the start of its name */
    struct ofr_bytes extra_name;
    struct ofr_bytes arguments[10]; /* up to the first whose .data is NULL */
    const struct ofr_bytes *entries;
    size_t entry_count;
};

/* Spells a name at *end, and moves that on. */
static struct ofr_bytes spell(char **end, const char *prefix, const char *kind,
                              struct ofr_bytes name)
{
    char *start = *end;
    *end = mempcpy(stpcpy(stpcpy(start, prefix), kind), name.data, name.size);
    return (struct ofr_bytes){start, (size_t)(*end - start)};
}

/* Returns the end of the words. */
static struct ofr_bytes *declare_keys(struct ofr_bytes *word, char **text, const char *prefix,
                                      const struct operation *operation)
{
    *word++ = spell(text, prefix, "log", nothing);
    *word++ = spell(text, prefix, operation->extra, operation->extra_name);
    for (size_t i = 0; i <= operation->entry_count; i++) {
        struct ofr_notice notice = i ? ofr_read_notice(operation->entries[i - 1])
                                     : (struct ofr_notice){OFR_KEY, operation->key, .soft = false};
        if (notice.scope == OFR_KEY) {
            *word++ = spell(text, prefix, "v:", notice.name);
            *word++ = spell(text, prefix, "l:", notice.name);
        }
    }
    return word;
}

OFR_LOCKED static bool call(struct ofr_session *session, const struct operation *operation,
                            ofr_reply_handler *handler, void *context)
{
    char prefix[OFR_NAME_SIZE + sizeof session->interim];
    size_t key_room =
        (size_t)(stpcpy(stpcpy(prefix, session->names->keys), session->interim) - prefix) + 8;
    size_t most = 13 + OFR_COUNT(operation->arguments) + 4 * operation->entry_count;
    size_t text_size = 6 * key_room + 2 * (operation->key.size + operation->extra_name.size);
    for (size_t i = 0; i < operation->entry_count; i++)
        text_size += 2 * (key_room + operation->entries[i].size);
    struct ofr_bytes *words = malloc(most * sizeof *words + text_size), *word = words;
    if (!words)
        return false;
    char *text = (char *)(words + most);

    /* Any call may have to begin an epoch, and no epoch may ever come back. */
    char epoch[OFR_EPOCH_SIZE];
    session->nonce++;
    memcpy(mempcpy(epoch, session->server, sizeof session->server), &session->nonce,
           sizeof session->nonce);

    struct number key_count;
    *word++ = ofr_text("EVALSHA");
    *word++ = ofr_text(OFR_SCRIPT_SHA1);
    struct ofr_bytes *count = word++;
    *word++ = spell(&text, prefix, "state", nothing);
    if (*session->interim)
        ofr_connection_say(session->connection, OFR_WORDS("ASKING"), NULL, NULL);
    else
        word = declare_keys(word, &text, prefix, operation);
    *count = number(&key_count, word - count - 1);
    *word++ = ofr_text(operation->name);
    *word++ = (struct ofr_bytes){epoch, sizeof epoch};
    *word++ = ofr_text(session->names->channels);
    *word++ = operation->key;
    *word++ = spell(&text, "", operation->extra, operation->extra_name);
    for (size_t i = 0; i < OFR_COUNT(operation->arguments) && operation->arguments[i].data; i++)
        *word++ = operation->arguments[i];
    for (size_t i = 0; i < operation->entry_count; i++) {
        struct ofr_notice notice = ofr_read_notice(*word++ = operation->entries[i]);
        *word = (struct ofr_bytes){text, notice.scope == OFR_TAG ? OFR_DIGEST_SIZE : 0};
        if (notice.scope == OFR_TAG)
            ofr_tag_digest(text, notice.name.data);
        text += word++->size;
    }
    bool sent =
        ofr_connection_call(session->connection, words, (size_t)(word - words), handler, context);
    free(words);
    return sent;
}

bool ofr_call_catch_up(struct ofr_session *session, uint32_t serial,
                       const struct ofr_catch_up *catch_up, ofr_reply_handler *handler,
                       void *context)
{
    struct number serial_text, partitions, away;
    char doubt[OFR_NOTICE_HEADER + 1];
    struct ofr_notice notice = {OFR_DOUBT, nothing, .id = ofr_random()};
    const char facts[] = {catch_up->whole ? 'a' : '-', catch_up->witness ? 'w' : '-',
                          session->names->partition == 0 ? 'f' : '-', '\0'};
    struct operation operation = {"catch_up",
                                  nothing,
                                  "o:",
                                  nothing,
                                  {ofr_text(session->id.text), number(&serial_text, serial),
                                   number(&partitions, (int64_t)session->names->partitions),
                                   ofr_write_notice(doubt, &notice, session->names->partitions),
                                   ofr_text(facts), number(&away, ofr_to_ms(catch_up->away))},
                                  catch_up->tail,
                                  catch_up->count};
    return call(session, &operation, handler, context);
}

bool ofr_call_probe(struct ofr_session *session, uint32_t serial, struct ofr_bytes position,
                    ofr_reply_handler *handler, void *context)
{
    struct number text;
    struct operation probe = {
        "probe", nothing, "o:", nothing,
        .arguments = {ofr_text(session->id.text), number(&text, serial), position}};
    bool sent = call(session, &probe, handler, context);
    /* A long line of values must not make the tier deaf. But no call may part from its ASKING. */
    if (sent && !*session->interim)
        ofr_connection_hasten(session->connection);
    return sent;
}

bool ofr_call_invalidate(struct ofr_session *session, const struct ofr_bytes *entries, size_t count,
                         ofr_reply_handler *handler, void *context)
{
    struct operation operation = {"invalidate",        nothing, "none", nothing, .entries = entries,
                                  .entry_count = count};
    return call(session, &operation, handler, context);
}

bool ofr_call_ask(struct ofr_session *session, const struct ofr_claim *claim,
                  const struct ofr_question *question, ofr_reply_handler *handler, void *context)
{
    struct number lease_ms, millionths; /* which keeps the locale's decimal mark out */
    struct operation ask = {
        "ask", claim->key, *question->awaited ? "o:" : "none", ofr_text(question->awaited),
        .arguments = {ofr_text(claim->token.text), ofr_text(session->id.text),
                      number(&lease_ms, ofr_to_ms(claim->lease)), claim->tags, question->position,
                      ofr_text(question->first), ofr_text(question->awaited),
                      number(&millionths, (int64_t)(question->refresh_share * 1e6)),
                      question->damaged, ofr_text(question->wants_stale ? "1" : "")}};
    bool sent = call(session, &ask, handler, context);
    if (sent)
        ofr_connection_mark_fetch(session->connection);
    return sent;
}

bool ofr_call_seize(struct ofr_session *session, const struct ofr_claim *claim,
                    struct ofr_bytes entry, uint64_t writer, ofr_reply_handler *handler,
                    void *context)
{
    struct number lease_ms;
    struct operation seize = {"seize", claim->key, "s:", claim->key,
                              .arguments = {ofr_text(claim->token.text),
                                            ofr_text(session->id.text),
                                            number(&lease_ms, ofr_to_ms(claim->lease)),
                                            claim->tags,
                                            {(const char *)&writer, writer ? sizeof writer : 0},
                                            entry}};
    return call(session, &seize, handler, context);
}

/* An answer is {its kind, bytes, a number, whether foreign data was deleted}, and then perhaps an
 * expired record with the ms that it has left, which are at most 0. */
struct ofr_answer ofr_read_answer(const redisReply *reply)
{
    struct ofr_answer answer = {.kind = OFR_NO_ANSWER};
    if (!reply || reply->type != REDIS_REPLY_ARRAY || reply->elements < 4 ||
        reply->element[1]->type != REDIS_REPLY_STRING)
        return answer;
    redisReply **parts = reply->element;
    long long kind = parts[0]->integer;
    answer.bytes = (struct ofr_bytes){parts[1]->str, parts[1]->len};
    answer.number = parts[2]->integer;
    answer.deleted_foreign = parts[3]->integer != 0;
    if (reply->elements == 6 && parts[4]->type == REDIS_REPLY_STRING) {
        answer.extra = (struct ofr_bytes){parts[4]->str, parts[4]->len};
        answer.expired_for = ofr_from_ms(-(uint64_t)parts[5]->integer);
    }
    size_t size = kind < OFR_GRANTED    ? answer.bytes.size
                  : kind == OFR_GRANTED ? OFR_EPOCH_SIZE
                                        : OFR_TOKEN_SIZE;
    if (kind >= OFR_VALUE && kind <= OFR_BARRED && answer.bytes.size == size && answer.number >= 0)
        answer.kind = (enum ofr_answer_kind)kind;
    return answer;
}

redisReply *ofr_take_answer_bytes(redisReply *reply, bool extra)
{
    redisReply **place = &reply->element[extra ? 4 : 1], *bytes = *place;
    *place = NULL;
    return bytes;
}

void ofr_call_renew(struct ofr_session *session, const struct ofr_claim *claim)
{
    struct number lease_ms;
    struct operation renew = {
        "renew", claim->key, "none", nothing,
        .arguments = {ofr_text(claim->token.text), number(&lease_ms, ofr_to_ms(claim->lease))}};
    call(session, &renew, NULL, NULL);
}

void ofr_call_release(struct ofr_session *session, const struct ofr_claim *claim)
{
    struct operation release = {"release", claim->key, "none", nothing,
                                .arguments = {ofr_text(claim->token.text)}};
    call(session, &release, NULL, NULL);
}

bool ofr_call_publish(struct ofr_session *session, const struct ofr_claim *claim,
                      const struct ofr_publication *publication, ofr_reply_handler *handler,
                      void *context)
{
    oneflight_duration lifetime = publication->lifetime, stale_for = publication->stale_for;
    oneflight_duration linger = OFR_POLL_INTERVAL + 2 * session->connection->transport->timeout;
    bool wrapped = publication->missing || (stale_for > 0 && lifetime != ONEFLIGHT_FOREVER);
    struct number life_ms, kept_ms, linger_ms;
    struct operation publish = {
        "publish", claim->key, "o:", ofr_text(claim->token.text),
        .arguments = {ofr_text(claim->token.text), publication->record,
                      number(&life_ms, lifetime > 0 ? ofr_to_ms(lifetime) : lifetime),
                      wrapped ? number(&kept_ms, ofr_to_ms(stale_for)) : nothing,
                      number(&linger_ms, ofr_to_ms(linger)), publication->added_tags}};
    return call(session, &publish, handler, context);
}
