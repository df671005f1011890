/* Turns a key, which may be any bytes, into text that no terminal, browser or spreadsheet obeys. */
#ifndef REPLAY_FINDINGS_KEY_TEXT_H
#define REPLAY_FINDINGS_KEY_TEXT_H

#include <stddef.h>

/* Tables for people show this many bytes of a key. */
enum { SHOWN_KEY_SIZE = 200 };

/*
 * The characters that the locale can print stay as they are. Every other byte becomes \xNN, and so
 * does a first character with which a spreadsheet would begin a formula. A backslash is doubled.
 * After `most` bytes the text ends with three dots. The caller frees it.
 */
char *key_text(const char *key, size_t size, size_t most);

#endif
