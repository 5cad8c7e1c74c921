/* watcher ADDRESS PASSWORD SILENT_ADDRESS: batches, conditional puts, watches and timeouts. It
 * prints a line when its server should be replaced, and then waits for one. */
#include <otus_store.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                     \
    do {                                                                                     \
        if (!(condition)) {                                                                  \
            fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, otus_store_error()); \
            exit(1);                                                                         \
        }                                                                                    \
    } while (0)

static void expect_put(otus_store_watch *watch, const char *key, const char *value) {
    const otus_store_change *changes;
    size_t count;
    CHECK(otus_store_watch_next(watch, OTUS_STORE_FOREVER, &changes, &count) == OTUS_STORE_OK);
    CHECK(count == 1 && changes->kind == OTUS_STORE_PUT && strcmp(changes->key, key) == 0);
    CHECK(changes->size == strlen(value) && strcmp(changes->value, value) == 0);
}

static void make_batches(const otus_store *store, otus_store_watch *watch) {
    otus_store_edit edits[] = {{OTUS_STORE_PUT, "w/a", "1\0002", 3},
                               {OTUS_STORE_PUT, "unwatched", NULL, 0},
                               {OTUS_STORE_DELETE, "w/b", NULL, 0},
                               {0, "w/c", NULL, 0}};
    const otus_store_change *changes;
    size_t count;
    CHECK(otus_store_batch(store, edits, 4) == OTUS_STORE_INVALID);
    CHECK(otus_store_batch(store, NULL, 1) == OTUS_STORE_INVALID);
    CHECK(otus_store_batch(store, edits, (size_t)-1) == OTUS_STORE_INVALID);
    CHECK(otus_store_watch_next(watch, 0, &changes, &count) == OTUS_STORE_NO_CHANGE && !count);
    CHECK(otus_store_batch(store, edits, 3) == OTUS_STORE_OK);
    CHECK(otus_store_watch_next(watch, 30000, &changes, &count) == OTUS_STORE_OK && count == 2);
    CHECK(changes[0].key_size == 3 && memcmp(changes[0].value, "1\0002", 4) == 0);
    CHECK(changes[1].kind == OTUS_STORE_DELETE && !changes[1].value);
    CHECK(otus_store_watch_sequence(watch) == 2);
}

static void put_conditionally(const otus_store *store, otus_store_watch *watch) {
    CHECK(otus_store_put_if(store, "w/n", "", 0, "x", 1) == OTUS_STORE_CONFLICT);
    CHECK(otus_store_put_if(store, "w/n", NULL, 0, "1", 1) == OTUS_STORE_OK);
    CHECK(otus_store_put_if(store, "w/n", NULL, 0, "x", 1) == OTUS_STORE_CONFLICT);
    CHECK(otus_store_put_if(store, "w/n", NULL, 1, "x", 1) == OTUS_STORE_INVALID);
    CHECK(otus_store_put_if(store, "w/n", "1", 1, "2", 1) == OTUS_STORE_OK);
    expect_put(watch, "w/n", "1");
    expect_put(watch, "w/n", "2");
}

static void ask(const char *request) {
    puts(request);
    CHECK(fflush(stdout) == 0 && getchar() == '\n');
}

int main(int argc, char **argv) {
    otus_store *store;
    otus_store_watch *watch;
    const otus_store_change *changes;
    otus_store_position position;
    size_t count;
    CHECK(argc == 4);
    CHECK(otus_store_open_within(argv[3], "admin", "", NULL, 50, &store) == OTUS_STORE_CONNECTION);
    CHECK(strstr(otus_store_error(), "timed out"));
    CHECK(otus_store_open(argv[1], "admin", argv[2], NULL, &store) == OTUS_STORE_OK);
    CHECK(otus_store_set_timeout(store, 0) == OTUS_STORE_INVALID);
    CHECK(otus_store_set_timeout(store, 60000) == OTUS_STORE_OK);
    CHECK(otus_store_watch_open(store, "w/", 99, &watch) == OTUS_STORE_CANNOT_RESUME && !watch);
    CHECK(otus_store_watch_open(store, "w/", OTUS_STORE_FROM_NOW, &watch) == OTUS_STORE_OK);
    make_batches(store, watch);
    position = otus_store_watch_position(watch);
    otus_store_watch_close(watch);
    position.run++;
    CHECK(otus_store_watch_resume(store, "w/", position, &watch) == OTUS_STORE_CANNOT_RESUME);
    position.run--;
    CHECK(otus_store_watch_resume(store, "w/", position, &watch) == OTUS_STORE_OK);
    put_conditionally(store, watch);

    ask("restart the server");
    CHECK(otus_store_put(store, "w/back", "again", 5) == OTUS_STORE_OK);
    otus_store_close(store);
    expect_put(watch, "w/missed", "while away");
    expect_put(watch, "w/back", "again");

    ask("restore the server from an old backup");
    CHECK(otus_store_watch_next(watch, 30000, &changes, &count) == OTUS_STORE_CANNOT_RESUME);
    CHECK(strstr(otus_store_error(), "restored or promoted"));
    otus_store_watch_close(watch);
    return 0;
}
