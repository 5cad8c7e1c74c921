/* The C client of otus-store. Link with -lotus_store.
 *
 * Strings are UTF-8 and end in a zero byte. Calls block, by default for 30 s at most, and many
 * threads may use one client at once. No pointer may be NULL unless its function says so.
 *
 * A client whose connection has ended or timed out connects and logs in again at its next call. A
 * read that loses its connection is made once more. A write that may have happened is not repeated.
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
    OTUS_STORE_DENIED = 2,     /* A wrong password, too low a role, or a write to a server that
                                  is not the primary. */
    OTUS_STORE_INVALID = 3,    /* A NULL, text that is not UTF-8, or input past a limit. */
    OTUS_STORE_CONNECTION = 4, /* No connection, or no answer in time. A write may have happened. */
    OTUS_STORE_FAILED = 5,     /* Anything else, such as a full disk. */
    OTUS_STORE_CONFLICT = 6,   /* The record is not as a conditional put expected. */
    OTUS_STORE_CANNOT_RESUME = 7, /* The server's log lacks the writes that a watch needs next. */
    OTUS_STORE_NO_CHANGE = 8      /* A watch had nothing to give in time, and goes on. */
};

/* A timeout that never ends. */
#define OTUS_STORE_FOREVER UINT32_MAX

/* In place of a `ca_file`: lets the password and the data cross a network unprotected. */
#define OTUS_STORE_PLAIN_TEXT "(plain text)"

typedef struct otus_store otus_store;

/* Describes this thread's last failure. The text lasts until the thread's next failure. */
const char *otus_store_error(void);

/* Connects to `address`, which is "host:port", and logs in. On failure `*store` is NULL.
 * `ca_file` is a PEM file of the authorities to trust for TLS. For plain TCP it is NULL, which gives
 * OTUS_STORE_DENIED beyond loopback, or OTUS_STORE_PLAIN_TEXT, which allows any address. */
int otus_store_open(const char *address, const char *user, const char *password,
                    const char *ca_file, otus_store **store);

/* Like otus_store_open, with a timeout for each of connecting, logging in and every later call. */
int otus_store_open_within(const char *address, const char *user, const char *password,
                           const char *ca_file, uint32_t timeout_ms, otus_store **store);

/* Changes the timeout for the calls that start afterwards, on all threads. It must not be 0. */
int otus_store_set_timeout(const otus_store *store, uint32_t timeout_ms);

/* Disconnects and frees a client that no thread is using. NULL is ignored. */
void otus_store_close(otus_store *store);

/* Creates or replaces a record, durably. `value` may be NULL if `size` is 0. */
int otus_store_put(const otus_store *store, const char *key, const void *value, size_t size);

/* Like otus_store_put, if the record's value is now the `expected_size` bytes at `expected`, or if
 * `expected` is NULL and there is no such record. Otherwise it gives OTUS_STORE_CONFLICT. */
int otus_store_put_if(const otus_store *store, const char *key, const void *expected,
                      size_t expected_size, const void *value, size_t size);

enum { OTUS_STORE_PUT = 1, OTUS_STORE_DELETE = 2 };

/* One step of a batch. A delete ignores `value` and `size`, and its record need not exist. */
typedef struct otus_store_edit {
    int kind;
    const char *key;
    const void *value;
    size_t size;
} otus_store_edit;

/* Makes all of the edits, in order and durably, or none. `edits` may be NULL if `count` is 0. */
int otus_store_batch(const otus_store *store, const otus_store_edit *edits, size_t count);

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

/* The keys that start with `prefix`, from `from` up to `to`, which is left out. Those two are whole
 * keys, and either may be NULL for no bound. */
typedef struct otus_store_range {
    const char *prefix;
    const char *from;
    const char *to;
} otus_store_range;

/* Is shown one record of a scan, and returns whether to go on. `key` and `value` last for the call.
 * A zero byte follows each, and the sizes do not count it. */
typedef bool (*otus_store_scanner)(void *context, const char *key, size_t key_size,
                                   const char *value, size_t size);

#define OTUS_STORE_NO_LIMIT UINT64_MAX

/* Shows up to `limit` records of a range, in the order of their keys or in reverse. `context` may be
 * anything. The scanner may use the client. */
int otus_store_scan(const otus_store *store, const otus_store_range *range, bool reverse,
                    uint64_t limit, otus_store_scanner visit, void *context);

/* Removes the records of a range, durably, a page at a time from the first key on. `*count` is how
 * many are known to be gone, also after a failure. */
int otus_store_delete_range(const otus_store *store, const otus_store_range *range, uint64_t *count);

/* The changes to the keys with one prefix. One thread at a time may use it. It may outlive its
 * client. */
typedef struct otus_store_watch otus_store_watch;

/* An edit that a watch has seen. A zero byte follows the key and a put's value, and the sizes do
 * not count it. A delete's `value` is NULL. */
typedef struct otus_store_change {
    int kind;
    const char *key;
    size_t key_size;
    const char *value;
    size_t size;
} otus_store_change;

#define OTUS_STORE_FROM_NOW UINT64_MAX

/* Starts to watch a primary for the writes that follow the one numbered `after`, or for those from
 * now on. A number that a restore or a promotion has used again gives OTUS_STORE_CANNOT_RESUME. On
 * failure `*watch` is NULL. */
int otus_store_watch_open(const otus_store *store, const char *prefix, uint64_t after,
                          otus_store_watch **watch);

/* A place in a store's history. Keep both fields to resume a watch in another process. */
typedef struct otus_store_position {
    uint64_t sequence;
    uint64_t run;
} otus_store_position;

/* The last write that the watch has passed. */
otus_store_position otus_store_watch_position(const otus_store_watch *watch);

/* Like otus_store_watch_open, for the writes that follow a position. One that is not in the
 * server's history gives OTUS_STORE_CANNOT_RESUME. */
int otus_store_watch_resume(const otus_store *store, const char *prefix, otus_store_position after,
                            otus_store_watch **watch);

/* Waits for the next write to the prefix, and gives its changes, of which a batch has several. They
 * last until the watch's next call of this, or its close. On failure `*count` is 0.
 *
 * After a lost connection the watch resumes, missing and repeating nothing. Connecting takes the
 * client's timeout, beyond `timeout_ms`. If that gives OTUS_STORE_CONNECTION, pause and call again.
 * A restored or promoted server that lacks a write which the watch passed gives
 * OTUS_STORE_CANNOT_RESUME, as does one whose log no longer reaches it. */
int otus_store_watch_next(otus_store_watch *watch, uint32_t timeout_ms,
                          const otus_store_change **changes, size_t *count);

/* The number of the last write that the watch has passed. */
uint64_t otus_store_watch_sequence(const otus_store_watch *watch);

/* Ends and frees a watch. NULL is ignored. */
void otus_store_watch_close(otus_store_watch *watch);

#ifdef __cplusplus
}
#endif

#endif
