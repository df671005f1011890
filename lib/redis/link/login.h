/* The user and password to log in with: the url's, or the latest from the program's callback. */
#ifndef OF_REDIS_LOGIN_H
#define OF_REDIS_LOGIN_H

#include "redis/link/context.h"

struct ofr_login {
    struct ofr_context *context;
    /* Runs under the mutex after each fetch. `problem` is NULL if there is a new password. */
    void (*fetched)(struct ofr_login *login, const struct ofr_problem *problem);
    struct ofr_password password;
    bool fetching;
    int64_t renew_at;
    struct ofr_task task;
};

const struct ofr_password *ofr_login_password(const struct ofr_login *login);

/* Has a worker ask the callback, unless one is doing so. False if there is no callback. */
OFR_LOCKED bool ofr_login_fetch(struct ofr_login *login);

#endif
