/* client ADDRESS PASSWORD: uses every function of the C interface, as the user admin. */
#include <otus_store.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                   \
    do {                                                                                   \
        if (!(condition)) {                                                                \
            fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, otus_store_error()); \
            exit(1);                                                                       \
        }                                                                                  \
    } while (0)

static bool describe(void *text, const char *name, size_t name_size, int64_t value_size) {
    CHECK(strlen(name) == name_size && strlen(text) + name_size < 100);
    sprintf((char *)text + strlen(text), "%s=%d;", name, (int)value_size);
    return true;
}

static bool count_down(void *left, const char *name, size_t name_size, int64_t value_size) {
    (void)name, (void)name_size, (void)value_size;
    return --*(int *)left > 0;
}

static void keep_records(const otus_store *store) {
    char *value;
    size_t size;
    CHECK(otus_store_put(store, "from C", "a\0b", 3) == OTUS_STORE_OK);
    CHECK(otus_store_get(store, "from C", &value, &size) == OTUS_STORE_OK);
    CHECK(size == 3 && memcmp(value, "a\0b", 4) == 0);
    otus_store_free(value, size);

    CHECK(otus_store_put(store, "empty", NULL, 0) == OTUS_STORE_OK);
    CHECK(otus_store_get(store, "empty", &value, &size) == OTUS_STORE_OK && size == 0 && !*value);
    otus_store_free(value, size);
    CHECK(otus_store_delete(store, "empty") == OTUS_STORE_OK);
    CHECK(otus_store_get(store, "empty", &value, &size) == OTUS_STORE_NOT_FOUND && !value);
    CHECK(strstr(otus_store_error(), "\"empty\""));
    otus_store_free(value, size);
}

static void list_records(const otus_store *store) {
    char text[128] = "";
    int left = 2000;
    CHECK(otus_store_list(store, "", false, describe, text) == OTUS_STORE_OK);
    CHECK(strcmp(text, "from C=3;many/=-1;") == 0);
    CHECK(otus_store_list(store, "m", true, count_down, &left) == OTUS_STORE_OK && left == 995);
    left = 2;
    CHECK(otus_store_list(store, "m", true, count_down, &left) == OTUS_STORE_OK && left == 0);
}

static bool append(void *text, const char *key, size_t key_size, const char *value, size_t size) {
    CHECK(strlen(key) == key_size && strlen(value) == size && strlen(text) + key_size < 100);
    sprintf((char *)text + strlen(text), "%s=%s;", key, value);
    return true;
}

static void use_ranges(const otus_store *store) {
    char text[128] = "";
    uint64_t count;
    otus_store_range some = {"many/", "many/100", "many/1002"}, all = {"many/", NULL, NULL};
    CHECK(otus_store_put(store, "many/1001", "x", 1) == OTUS_STORE_OK);
    CHECK(otus_store_scan(store, &some, true, 2, append, text) == OTUS_STORE_OK);
    CHECK(strcmp(text, "many/1001=x;many/1000=;") == 0);
    CHECK(otus_store_delete_range(store, &some, &count) == OTUS_STORE_OK && count == 3);
    CHECK(otus_store_delete_range(store, &all, &count) == OTUS_STORE_OK && count == 1002);
    CHECK(otus_store_scan(store, NULL, false, OTUS_STORE_NO_LIMIT, append, text) == OTUS_STORE_INVALID);
}

static void pass_bad_arguments(const otus_store *store) {
    size_t size;
    CHECK(otus_store_put(NULL, "key", "", 0) == OTUS_STORE_INVALID);
    CHECK(otus_store_put(store, NULL, "", 0) == OTUS_STORE_INVALID);
    CHECK(otus_store_put(store, "key", NULL, 1) == OTUS_STORE_INVALID);
    CHECK(otus_store_put(store, "key", "", (size_t)-1) == OTUS_STORE_INVALID);
    CHECK(otus_store_put(store, "", "", 0) == OTUS_STORE_INVALID);
    CHECK(otus_store_get(store, "key", NULL, &size) == OTUS_STORE_INVALID);
    CHECK(otus_store_list(store, "", true, NULL, NULL) == OTUS_STORE_INVALID);
    CHECK(otus_store_delete(store, "\xff") == OTUS_STORE_INVALID);
    CHECK(strstr(otus_store_error(), "UTF-8"));
}

int main(int argc, char **argv) {
    otus_store *store;
    CHECK(argc == 3);
    CHECK(otus_store_open(argv[1], "admin", "wrong", NULL, &store) == OTUS_STORE_DENIED && !store);
    CHECK(otus_store_open("127.0.0.1", "admin", "", NULL, &store) == OTUS_STORE_CONNECTION);
    CHECK(otus_store_open(argv[1], "admin", "", "missing.pem", &store) == OTUS_STORE_INVALID);
    otus_store_close(store);

    CHECK(otus_store_open(argv[1], "admin", argv[2], OTUS_STORE_PLAIN_TEXT, &store) == OTUS_STORE_OK);
    keep_records(store);
    list_records(store);
    use_ranges(store);
    pass_bad_arguments(store);
    otus_store_close(store);
    return 0;
}
