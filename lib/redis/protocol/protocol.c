#include "redis/protocol/protocol.h"

#include <inttypes.h>

static const char source[] = {
#include "script.inc"
    0};

/* ---- Errors ---- */

/* A script can only be given to a node that has all of its keys, and ours always name one that does
 * not exist. So during a migration the old node answers ASK or TRYAGAIN, and the new one would
 * answer TRYAGAIN even after ASKING. Both mean: try again here, until that gives MOVED. */
enum ofr_error ofr_classify(const char *error)
{
    static const struct {
        const char *code;
        enum ofr_error meaning;
    } codes[] = {
        {"MOVED ", OFR_ERROR_MOVED},        {"ASK ", OFR_ERROR_MIGRATING},
        {"TRYAGAIN ", OFR_ERROR_MIGRATING}, {"NOSCRIPT ", OFR_ERROR_NO_SCRIPT},
        {"READONLY ", OFR_ERROR_UNFIT},     {"CLUSTERDOWN ", OFR_ERROR_UNFIT},
        {"MASTERDOWN ", OFR_ERROR_UNFIT},   {"LOADING ", OFR_ERROR_UNFIT},
        {"BUSY ", OFR_ERROR_UNFIT},         {"ERR max number of ", OFR_ERROR_UNFIT},
        {"OOM ", OFR_ERROR_PASSING},        {"MISCONF ", OFR_ERROR_PASSING},
        {"NOREPLICAS ", OFR_ERROR_PASSING}, {"NOAUTH ", OFR_ERROR_NO_LOGIN},
    };
    /* Redis 6 wraps an error from within a script, as "ERR Error running script ...: -OOM ...". */
    const char *wrapped = ofr_starts_with(error, "ERR Error running") ? strstr(error, " -") : NULL;
    for (size_t i = 0; i < OFR_COUNT(codes); i++)
        if (ofr_starts_with(wrapped ? wrapped + 2 : error, codes[i].code))
            return codes[i].meaning;
    return OFR_ERROR_OTHER;
}

struct ofr_problem ofr_refusal(const struct ofr_connection *connection, const char *what,
                               const char *error)
{
    enum ofr_error meaning = ofr_classify(error);
    return ofr_node_problem(&connection->node,
                            meaning == OFR_ERROR_OTHER || meaning == OFR_ERROR_NO_LOGIN, what,
                            error);
}

/* Some errors quote the command, password and all. */
struct ofr_problem ofr_login_refusal(const struct ofr_connection *connection, const char *error)
{
    bool lasting = ofr_classify(error) == OFR_ERROR_OTHER;
    return ofr_node_problem(&connection->node, lasting, "cannot log in to Redis",
                            lasting ? "it rejects the user or password" : "it is not ready");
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

void ofr_send_probe(struct ofr_session *session, ofr_reply_handler *handler, void *context)
{
    char key[OFR_NAME_SIZE + 2];
    snprintf(key, sizeof key, "%so:", session->names->keys);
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

struct operation {
    const char *name;
    const struct ofr_bytes *keys; /* the value and the lease of each are declared */
    size_t key_count;
    const char *outcome;           /* the token of the lease whose outcome is declared, or NULL */
    struct ofr_bytes arguments[7]; /* up to the first whose .data is NULL */
};

/* Spells the name of a Redis key at *end, and moves that on. */
static struct ofr_bytes spell(char **end, const char *prefix, const char *kind,
                              struct ofr_bytes name)
{
    char *start = *end;
    *end = mempcpy(stpcpy(stpcpy(start, prefix), kind), name.data, name.size);
    return (struct ofr_bytes){start, (size_t)(*end - start)};
}

OFR_LOCKED static bool call(struct ofr_session *session, const struct operation *operation,
                            ofr_reply_handler *handler, void *context)
{
    const char *prefix = session->names->keys;
    size_t declared = 1 + 2 * operation->key_count + (operation->outcome != NULL);
    size_t most = 6 + declared + OFR_COUNT(operation->arguments);
    size_t text_size = declared * (strlen(prefix) + sizeof "state") + OFR_TOKEN_SIZE;
    for (size_t i = 0; i < operation->key_count; i++)
        text_size += 2 * operation->keys[i].size;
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
    *word++ = number(&key_count, (int64_t)declared);
    *word++ = spell(&text, prefix, "state", ofr_text(""));
    for (size_t i = 0; i < operation->key_count; i++) {
        *word++ = spell(&text, prefix, "v:", operation->keys[i]);
        *word++ = spell(&text, prefix, "l:", operation->keys[i]);
    }
    if (operation->outcome)
        *word++ = spell(&text, prefix, "o:", ofr_text(operation->outcome));
    *word++ = ofr_text(operation->name);
    *word++ = (struct ofr_bytes){epoch, sizeof epoch};
    *word++ = ofr_text(session->names->channels);
    for (size_t i = 0; i < OFR_COUNT(operation->arguments) && operation->arguments[i].data; i++)
        *word++ = operation->arguments[i];
    bool sent =
        ofr_connection_call(session->connection, words, (size_t)(word - words), handler, context);
    free(words);
    return sent;
}

/* For an operation on no key. It declares some all the same, so that a migrating slot refuses it
 * like every other. */
static const struct ofr_bytes no_key = {"", 0};

bool ofr_call_hello(struct ofr_session *session, ofr_reply_handler *handler, void *context)
{
    struct number partitions;
    struct operation hello = {
        "hello", &no_key, 1, "", {number(&partitions, (int64_t)session->names->partitions)}};
    return call(session, &hello, handler, context);
}

struct ofr_census ofr_read_census(const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 3)
        return (struct ofr_census){.epoch_age = ONEFLIGHT_FOREVER};
    long long age = reply->element[0]->integer;
    return (struct ofr_census){age < 0 ? ONEFLIGHT_FOREVER : ofr_from_ms((uint64_t)age),
                               reply->element[1]->integer > 0, reply->element[2]->integer > 0};
}

bool ofr_call_ask(struct ofr_session *session, const struct ofr_claim *claim,
                  const struct ofr_question *question, ofr_reply_handler *handler, void *context)
{
    struct number lease_ms, millionths; /* which keeps the locale's decimal mark out */
    struct operation ask = {
        "ask",
        &claim->key,
        1,
        question->awaited,
        {ofr_text(claim->token.text), ofr_text(session->id.text),
         number(&lease_ms, ofr_to_ms(claim->lease)), claim->tags, ofr_text(question->awaited),
         number(&millionths, (int64_t)(question->refresh_share * 1e6)), question->damaged}};
    bool sent = call(session, &ask, handler, context);
    if (sent)
        ofr_connection_mark_fetch(session->connection);
    return sent;
}

bool ofr_call_seize(struct ofr_session *session, const struct ofr_claim *claim,
                    ofr_reply_handler *handler, void *context)
{
    struct number lease_ms;
    struct operation seize = {"seize",
                              &claim->key,
                              1,
                              "",
                              {ofr_text(claim->token.text), ofr_text(session->id.text),
                               number(&lease_ms, ofr_to_ms(claim->lease)), claim->tags,
                               claim->key}};
    return call(session, &seize, handler, context);
}

/* Every answer is {its kind, bytes, a number, how many foreign records were deleted}. */
struct ofr_answer ofr_read_answer(const redisReply *reply)
{
    struct ofr_answer answer = {OFR_NO_ANSWER, {"", 0}, 0, false};
    if (!reply || reply->type != REDIS_REPLY_ARRAY || reply->elements != 4 ||
        reply->element[1]->type != REDIS_REPLY_STRING)
        return answer;
    long long kind = reply->element[0]->integer;
    answer.bytes = (struct ofr_bytes){reply->element[1]->str, reply->element[1]->len};
    answer.number = reply->element[2]->integer;
    answer.deleted_foreign = reply->element[3]->integer != 0;
    if (kind == OFR_VALUE || kind == OFR_OUTCOME)
        answer.kind = kind == OFR_VALUE ? OFR_VALUE : OFR_OUTCOME;
    else if (kind == OFR_GRANTED && answer.bytes.size == OFR_EPOCH_SIZE)
        answer.kind = OFR_GRANTED;
    else if (kind == OFR_TAKEN && answer.bytes.size == OFR_TOKEN_SIZE && answer.number >= 0)
        answer.kind = OFR_TAKEN;
    return answer;
}

redisReply *ofr_take_answer_bytes(redisReply *reply)
{
    redisReply *bytes = reply->element[1];
    reply->element[1] = NULL;
    return bytes;
}

void ofr_call_renew(struct ofr_session *session, const struct ofr_claim *claim)
{
    struct number lease_ms;
    struct operation renew = {
        "renew",
        &claim->key,
        1,
        "",
        {ofr_text(claim->token.text), number(&lease_ms, ofr_to_ms(claim->lease))}};
    call(session, &renew, NULL, NULL);
}

void ofr_call_release(struct ofr_session *session, const struct ofr_claim *claim)
{
    struct operation release = {"release", &claim->key, 1, "", {ofr_text(claim->token.text)}};
    call(session, &release, NULL, NULL);
}

bool ofr_call_publish(struct ofr_session *session, const struct ofr_claim *claim,
                      const struct ofr_publication *publication, ofr_reply_handler *handler,
                      void *context)
{
    oneflight_duration lifetime = publication->lifetime;
    oneflight_duration linger = OFR_POLL_INTERVAL + 2 * session->connection->transport->timeout;
    struct number lifetime_ms, linger_ms;
    struct ofr_bytes keep = lifetime == ONEFLIGHT_FOREVER ? ofr_text("forever")
                            : lifetime == OFR_DROP_VALUE  ? ofr_text("drop")
                            : lifetime == OFR_LEAVE_VALUE
                                ? ofr_text("leave")
                                : number(&lifetime_ms, ofr_to_ms(lifetime));
    struct operation publish = {"publish",
                                &claim->key,
                                1,
                                claim->token.text,
                                {ofr_text(claim->token.text), publication->record, keep,
                                 number(&linger_ms, ofr_to_ms(linger)), publication->added_tags}};
    return call(session, &publish, handler, context);
}

/* ---- Invalidations ---- */

bool ofr_call_invalidate(struct ofr_session *session, enum ofr_scope scope,
                         enum ofr_audience audience, const struct ofr_bytes *names, size_t count,
                         ofr_reply_handler *handler, void *context)
{
    struct number partitions;
    struct ofr_bytes to = audience == OFR_TO_STRANGERS
                              ? number(&partitions, (int64_t)session->names->partitions)
                              : ofr_text(audience == OFR_TO_ALL ? "all" : "none");
    struct operation operation = {"clear", &no_key, 1, "", {ofr_text(session->id.text), to}};
    char digest[OFR_DIGEST_SIZE];
    if (scope == OFR_KEYS) {
        operation.name = "keys";
        operation.keys = names;
        operation.key_count = count;
        operation.outcome = NULL;
    } else if (scope == OFR_TAG) {
        ofr_tag_digest(digest, names->data);
        operation.name = "tag";
        operation.arguments[2] = *names;
        operation.arguments[3] = (struct ofr_bytes){digest, sizeof digest};
    }
    return call(session, &operation, handler, context);
}

/* A message is the scope, the sender's id, and the key or tag. */
struct ofr_notice ofr_read_notice(struct ofr_bytes message)
{
    enum { NAME_OFFSET = 1 + OFR_TOKEN_SIZE };
    struct ofr_notice notice = {OFR_EVERYTHING, {"", 0}, NULL};
    if (message.size < NAME_OFFSET || message.size > NAME_OFFSET + ONEFLIGHT_MAX_KEY_SIZE)
        return notice;
    notice.sender = message.data + 1;
    if (message.data[0] == OFR_KEYS || message.data[0] == OFR_TAG) {
        notice.scope = (enum ofr_scope)message.data[0];
        notice.name = (struct ofr_bytes){message.data + NAME_OFFSET, message.size - NAME_OFFSET};
    }
    return notice;
}
