/* The database that is used when the user brings none: sales reports over a table of orders. */
#ifndef STAMPEDE_SAMPLE_H
#define STAMPEDE_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>

enum { SAMPLE_ORDERS = 100000 };

/* ?1 is the key. Key 1 sums up all the orders, and any other key ?2 of them. */
extern const char sample_query[];

/* Returns how many orders the key's query reads, which is a fiftieth of them. With `mixed`, 80% of
 * the keys read a tenth of that, and 5% ten times as many. */
int sample_orders(uint32_t key, bool mixed);

/* Writes a temporary file and returns its path, which the caller unlinks and frees. */
char *sample_file_new(void);

#endif
