/* Fetches and keeps the credentials with which a link logs in. */
#include "redis/link/login.h"

struct oneflight_redis_login {
    struct ofr_password password;
    int64_t renew_at;
};

oneflight_status oneflight_redis_login_set(oneflight_redis_login *login, const char *user,
                                           const char *password, oneflight_duration valid_for)
{
    if (!login || !password || valid_for <= 0)
        return ONEFLIGHT_EINVAL;
    ofr_password_free(&login->password);
    login->password = (struct ofr_password){user ? strdup(user) : NULL, strdup(password)};
    if (!login->password.secret || (user && !login->password.user)) {
        ofr_password_free(&login->password);
        return ONEFLIGHT_ENOMEM;
    }
    login->renew_at = valid_for == ONEFLIGHT_FOREVER ? ONEFLIGHT_FOREVER
                                                     : of_time_add(ofr_now(), valid_for / 3 * 2);
    return ONEFLIGHT_OK;
}

const struct ofr_password *ofr_login_password(const struct ofr_login *login)
{
    return login->context->options.credentials ? &login->password : &login->context->url.password;
}

static void ask_program(struct ofr_task *task)
{
    struct ofr_login *login = OF_CONTAINER(task, struct ofr_login, task);
    const oneflight_redis_options *options = &login->context->options;
    oneflight_redis_login given = {0};
    oneflight_status status = options->credentials(&given, options->credentials_context);
    struct ofr_problem problem =
        ofr_problem(false, "the credentials callback failed: %s",
                    status == ONEFLIGHT_OK ? "it set no password" : oneflight_strerror(status));
    bool good = status == ONEFLIGHT_OK && given.password.secret;

    ofr_lock();
    login->fetching = false;
    ofr_password_free(good ? &login->password : &given.password);
    if (good) {
        login->password = given.password;
        login->renew_at = given.renew_at;
    }
    login->fetched(login, good ? NULL : &problem);
    ofr_unlock();
}

bool ofr_login_fetch(struct ofr_login *login)
{
    if (!login->context->options.credentials)
        return false;
    if (!login->fetching)
        ofr_post(&login->context->queue, &login->task, ask_program);
    login->fetching = true;
    return true;
}
