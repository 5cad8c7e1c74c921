/* The C client of otus-store. Link with -lotus_store.
 *
 * Strings are UTF-8 and end in a zero byte. Calls block, for 30 s at most, and many threads may use
 * one client at once. No pointer may be NULL unless its function says so.
 */
#ifndef OTUS_STORE_H
#define OTUS_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the functions return. Later versions may add failures. */
enum {
    OTUS_STORE_OK = 0,
    OTUS_STORE_NOT_FOUND = 1,  /* No record has the key. */
    OTUS_STORE_DENIED = 2,     /* A wrong password, too low a role, or a write to a mirror. */
    OTUS_STORE_INVALID = 3,    /* A NULL, text that is not UTF-8, or input past a limit. */
    OTUS_STORE_CONNECTION = 4, /* Close the client and open another. A write may have happened. */
    OTUS_STORE_FAILED = 5      /* Anything else, such as a full disk. */
};

typedef struct otus_store otus_store;

/* Describes this thread's last failure. The text lasts until the thread's next failure. */
const char *otus_store_error(void);

/* Connects to `address`, which is "host:port", and logs in. On failure `*store` is NULL.
 * `ca_file` is NULL for plain TCP, or a PEM file of the authorities to trust for TLS. */
int otus_store_open(const char *address, const char *user, const char *password,
                    const char *ca_file, otus_store **store);

/* Disconnects and frees a client that no thread is using. NULL is ignored. */
void otus_store_close(otus_store *store);

/* Creates or replaces a record, durably. `value` may be NULL if `size` is 0. */
int otus_store_put(const otus_store *store, const char *key, const void *value, size_t size);

/* Gives a record's value, for otus_store_free. A zero byte follows it, which `*size` does not
 * count. On failure `*value` is NULL and `*size` is 0. */
int otus_store_get(const otus_store *store, const char *key, char **value, size_t *size);

/* Frees a value, given the size that came with it. NULL is ignored. */
void otus_store_free(char *value, size_t size);

/* Removes a record, durably. */
int otus_store_delete(const otus_store *store, const char *key);

/* Is shown one entry of a listing, and returns whether to go on. `name` lasts for the call. It has
 * `name_size` bytes, which may include zeros, and then a zero. A folder's `value_size` is -1. */
typedef bool (*otus_store_visitor)(void *context, const char *name, size_t name_size,
                                   int64_t value_size);

/* Lists the keys that start with `prefix`, in order. Unless `recursive`, those with a '/' after the
 * prefix fold into folders. `context` may be anything. The visitor may use the client. */
int otus_store_list(const otus_store *store, const char *prefix, bool recursive,
                    otus_store_visitor visit, void *context);

#ifdef __cplusplus
}
#endif

#endif
