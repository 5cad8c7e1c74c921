// The least that an echo server can do on io_uring: `floor echo PORT ...`.
//
// One ring with deferred task work, direct descriptors, and multishot receive from a ring of
// buffers that grows only as far as the load needs. It keeps none of a library's promises, and is
// correct only while no send has to wait, which holds for the benchmark's client.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <liburing.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CONNECTIONS = 12000, BUFFERS = 8192, SIZE = 64 * 1024, SPACING = SIZE + 192 };
enum kind { ACCEPTED, RECEIVED, SENT, CLOSED };

static struct io_uring ring;
static struct io_uring_buf_ring *offered;
static char *memory;
static int in_use, unpublished;

static void check(int result, const char *what) {
    if (result < 0) {
        fprintf(stderr, "floor: %s failed (%d)\n", what, result);
        exit(1);
    }
}

static void *map(size_t bytes) {
    void *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    check(address == MAP_FAILED ? -1 : 0, "mmap");
    return address;
}

static struct io_uring_sqe *entry(void) {
    if (!io_uring_sq_space_left(&ring)) io_uring_submit(&ring);
    return io_uring_get_sqe(&ring);
}

static void tag(struct io_uring_sqe *sqe, enum kind kind, unsigned number, unsigned flags) {
    sqe->user_data = (uint64_t)kind << 32 | number;
    sqe->flags |= flags;
}

static char *buffer(unsigned id) { return memory + (size_t)id * SPACING; }

static void offer(unsigned id) { io_uring_buf_ring_add(offered, buffer(id), SIZE, id, BUFFERS - 1, unpublished++); }

static void accept_all(int listener) {
    struct io_uring_sqe *sqe = entry();
    io_uring_prep_multishot_accept_direct(sqe, listener, NULL, NULL, 0);
    tag(sqe, ACCEPTED, listener, 0);
}

static void receive_all(unsigned connection) {
    struct io_uring_sqe *sqe = entry();
    io_uring_prep_recv_multishot(sqe, connection, NULL, 0, 0);
    sqe->buf_group = 0;
    tag(sqe, RECEIVED, connection, IOSQE_FIXED_FILE | IOSQE_BUFFER_SELECT);
}

static void received(unsigned connection, int result, unsigned flags) {
    if (result > 0) {
        unsigned id = flags >> IORING_CQE_BUFFER_SHIFT;
        struct io_uring_sqe *sqe = entry();
        io_uring_prep_send(sqe, connection, buffer(id), result, MSG_NOSIGNAL | MSG_WAITALL);
        tag(sqe, SENT, id, IOSQE_FIXED_FILE);
    } else if (result != -ENOBUFS) {
        struct io_uring_sqe *sqe = entry();
        io_uring_prep_close_direct(sqe, connection);
        tag(sqe, CLOSED, connection, 0);
        return;
    } else if (in_use < BUFFERS) {
        offer(in_use++);
    }
    if (!(flags & IORING_CQE_F_MORE)) receive_all(connection);
}

static int listen_on(int port) {
    int listener = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    check(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), "SO_REUSEADDR");
    check(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes), "TCP_NODELAY");
    check(bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
    check(listen(listener, SOMAXCONN), "listen");
    return listener;
}

int main(int argc, char **argv) {
    check(argc > 2 && !strcmp(argv[1], "echo") ? 0 : -1, "reading `echo PORT`");
    struct io_uring_params settings = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_CQSIZE,
        .cq_entries = 16384,
    };
    check(io_uring_queue_init_params(512, &ring, &settings), "ring set-up");
    check(io_uring_register_files_sparse(&ring, CONNECTIONS), "registering descriptors");
    check(io_uring_register_ring_fd(&ring), "registering the ring");
    memory = map((size_t)BUFFERS * SPACING);
    offered = map(BUFFERS * sizeof(struct io_uring_buf));
    struct io_uring_buf_reg group = {.ring_addr = (uintptr_t)offered, .ring_entries = BUFFERS};
    check(io_uring_register_buf_ring(&ring, &group, 0), "registering buffers");
    while (in_use < 8) offer(in_use++);
    accept_all(listen_on(atoi(argv[2])));

    for (;;) {
        io_uring_buf_ring_advance(offered, unpublished);
        unpublished = 0;
        io_uring_submit_and_wait(&ring, 1);
        unsigned position, count = 0;
        struct io_uring_cqe *cqe;
        io_uring_for_each_cqe(&ring, position, cqe) {
            enum kind kind = cqe->user_data >> 32;
            unsigned number = (unsigned)cqe->user_data;
            if (kind == RECEIVED) received(number, cqe->res, cqe->flags);
            if (kind == SENT) offer(number);
            if (kind == ACCEPTED && cqe->res >= 0) receive_all(cqe->res);
            if (kind == ACCEPTED && !(cqe->flags & IORING_CQE_F_MORE)) accept_all(number);
            count++;
        }
        io_uring_cq_advance(&ring, count);
    }
}
