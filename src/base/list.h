/* An intrusive, circular, doubly linked list. A node that is in no list points at itself. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include "base/common.h"

struct list {
    struct list *next, *previous;
};

/* clang-format off */
#define LIST_INIT(name) {&(name), &(name)}
/* clang-format on */

/* Visits each `type` that is linked by `field`. The body may remove the one that it is visiting. */
#define list_each(type, item, head, field)                                       \
    for (type *item = CONTAINER((head)->next, type, field), *item##_next = NULL; \
         list_node_of(item, offsetof(type, field)) != (head) &&                  \
         (item##_next = CONTAINER(item->field.next, type, field), true);         \
         item = item##_next)

static inline const struct list *list_node_of(const void *item, size_t offset)
{
    return (const struct list *)(const void *)((const char *)item + offset);
}

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *node)
{
    node->next = list;
    node->previous = list->previous;
    list->previous->next = node;
    list->previous = node;
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Removes and returns the first node, or gives NULL. */
static inline struct list *list_pop(struct list *list)
{
    if (list_empty(list))
        return NULL;
    struct list *first = list->next;
    list->next = first->next;
    first->next->previous = list;
    list_init(first);
    return first;
}

#endif
