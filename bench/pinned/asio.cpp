// Asio on io_uring. It takes the arguments of the Rust contestants.
//
// It uses concrete executor types, callbacks, and no locks when it has one thread.
#include <asio.hpp>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono;
using asio::io_context;
using asio::ip::tcp;
using Socket = tcp::socket::rebind_executor<io_context::executor_type>::other;
using Listener = tcp::acceptor::rebind_executor<io_context::executor_type>::other;
using Timer = asio::steady_timer::rebind_executor<io_context::executor_type>::other;

constexpr long operations = 300000;

// Owns itself, and ends at the first error.
class Connection {
public:
    explicit Connection(Socket socket) : socket_(std::move(socket)) { read(); }

private:
    void read() {
        socket_.async_read_some(asio::buffer(message_), [this](std::error_code failed, size_t count) {
            failed ? delete this : reply(count);
        });
    }

    void reply(size_t count) {
        asio::async_write(socket_, asio::buffer(message_, count), [this](std::error_code failed, size_t) {
            failed ? delete this : read();
        });
    }

    Socket socket_;
    char message_[64 * 1024];
};

static void accept_forever(Listener &listener) {
    listener.async_accept([&listener](std::error_code failed, Socket socket) {
        accept_forever(listener);
        if (!failed) new Connection(std::move(socket));
    });
}

static void serve(unsigned short port) {
    io_context context(ASIO_CONCURRENCY_HINT_UNSAFE);
    Listener listener(context, tcp::endpoint(asio::ip::address_v4::loopback(), port));
    listener.set_option(tcp::no_delay(true));
    accept_forever(listener);
    context.run();
}

static void produce(io_context &context, asio::strand<io_context::executor_type> &strand, long left) {
    const long burst = 250;
    for (long number = 0; number < std::min(left, burst); number++) asio::post(strand, [number] { asm("" ::"r"(number)); });
    if (left > burst) asio::post(context, [&context, &strand, left] { produce(context, strand, left - burst); });
}

static void post_to_a_strand() {
    io_context context(2);
    auto strand = asio::make_strand(context);
    for (int producer = 0; producer < 2; producer++) asio::post(context, [&] { produce(context, strand, operations / 2); });
    std::jthread second([&] { context.run(); });
    context.run();
}

static void arm_and_cancel() {
    io_context context(1);
    std::vector<Timer> timers;
    timers.reserve(operations);
    auto soonest = steady_clock::now() + 60s;
    for (long number = 0; number < operations; number++)
        timers.emplace_back(context, soonest + milliseconds(number * 104729 % 60000)).async_wait([](std::error_code) {});
    timers.clear();
    context.run();
}

int main(int argc, char **argv) {
    std::vector<std::string> words(argv + 1, argv + argc);
    if (words.at(0) == "echo") {
        serve(std::stoi(words.at(1)));
        return 0;
    }
    auto run = words.at(0) == "strand" ? post_to_a_strand : arm_and_cancel;
    // The first run warms the heap.
    run();
    auto before = std::clock();
    run();
    std::cout << "{\"cpu\": " << (std::clock() - before) * 1e6 / CLOCKS_PER_SEC / operations << "}\n";
}
