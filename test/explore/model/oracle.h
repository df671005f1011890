/* The oracle judges a history by the sequential model. */
#ifndef EXPLORE_MODEL_ORACLE_H
#define EXPLORE_MODEL_ORACLE_H

#include "history.h"

/* The oracle's answer if a history has too many concurrent calls to search all their orders. */
enum { UNDECIDED = NOBODY - 1 };

/* Looks for moves of the model that explain the history. Returns NOBODY if there are such, and
 * otherwise the index of the event that no attempt got past. */
int oracle_objection(const struct program *program, const struct history *history);

#endif
