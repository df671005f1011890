/* An intrusive circular list. A head is a link of its own; a link in no list points at itself. */
#ifndef OF_SYS_LIST_H
#define OF_SYS_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct of_link {
    struct of_link *next, *prev;
};

#define OF_CONTAINER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The body must not unlink `link`. */
#define OF_LIST_EACH(link, head)                                                                   \
    for (struct of_link *link = (head)->next; (link) != (head); (link) = (link)->next)

static inline void of_list_init(struct of_link *link)
{
    link->next = link->prev = link;
}

static inline bool of_list_empty(const struct of_link *head)
{
    return head->next == head;
}

static inline bool of_linked(const struct of_link *link)
{
    return link->next != link;
}

/* Puts `link` in front of `position`, which for a head is the end of its list. */
static inline void of_list_append(struct of_link *position, struct of_link *link)
{
    link->next = position;
    link->prev = position->prev;
    position->prev->next = link;
    position->prev = link;
}

static inline void of_unlink(struct of_link *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    of_list_init(link);
}

/* Takes the first link off the list, or returns NULL if there is none. */
static inline struct of_link *of_list_pop(struct of_link *head)
{
    struct of_link *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->prev = head;
    of_list_init(first);
    return first;
}

/* This is a link of a list whose head is one pointer, which is NULL when the list is empty. A
 * thread-local head needs that, since it starts as zeros. The newest comes first, and links may
 * leave in any order. */
struct of_hlink {
    struct of_hlink *next;
    struct of_hlink **from; /* the pointer to this link */
};

static inline void of_hlist_push(struct of_hlink **head, struct of_hlink *link)
{
    *link = (struct of_hlink){*head, head};
    if (*head)
        (*head)->from = &link->next;
    *head = link;
}

static inline void of_hlist_remove(struct of_hlink *link)
{
    *link->from = link->next;
    if (link->next)
        link->next->from = link->from;
}

#endif
