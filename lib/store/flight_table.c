/* Lists a shard's flights by key and by deadline. */
#include "store/flight_table.h"

void of_flight_table_enter_lone(struct of_flight_table *table, const oneflight_allocator *allocator)
{
    of_flight_table_add(table, table->lone, table->lone->deadline.time, allocator);
    table->lone = NULL;
}

void of_flight_table_drop(struct of_flight_table *table, struct of_listing *listing,
                          const oneflight_allocator *allocator)
{
    of_flight_table_end(table, listing);
    of_flight_table_remove(table, listing, allocator);
}
