// Asio, built once on epoll and once on io_uring. It takes the arguments of the Rust contestants.
//
// It uses concrete executor types, callbacks, and no locks when it has one thread.
#include <asio.hpp>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono;
using asio::io_context;
using asio::ip::tcp;
using Socket = tcp::socket::rebind_executor<io_context::executor_type>::other;
using Listener = tcp::acceptor::rebind_executor<io_context::executor_type>::other;
using Timer = asio::steady_timer::rebind_executor<io_context::executor_type>::other;

static microseconds work;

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
        if (work.count())
            for (auto until = steady_clock::now() + work; steady_clock::now() < until;) {}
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

static void serve(unsigned short port, int threads) {
    io_context context(threads > 1 ? threads : ASIO_CONCURRENCY_HINT_UNSAFE);
    Listener listener(context, tcp::endpoint(asio::ip::address_v4::loopback(), port));
    listener.set_option(tcp::no_delay(true));
    accept_forever(listener);
    std::vector<std::jthread> others;
    while (--threads) others.emplace_back([&] { context.run(); });
    context.run();
}

static void pin(int core) {
    cpu_set_t cores{};
    CPU_SET(core, &cores);
    pthread_setaffinity_np(pthread_self(), sizeof cores, &cores);
}

static void repost(io_context &context, long left) {
    if (left) asio::post(context, [&context, left] { repost(context, left - 1); });
}

static void produce(io_context &context, asio::strand<io_context::executor_type> &strand, long left) {
    const long burst = 250;
    for (long number = 0; number < std::min(left, burst); number++) asio::post(strand, [number] { asm("" ::"r"(number)); });
    if (left > burst) asio::post(context, [&context, &strand, left] { produce(context, strand, left - burst); });
}

static void run_once(const std::string &name, long count) {
    io_context context(name == "strand_1" ? 2 : 1);
    // The first timer starts the reactor, which a real program has running.
    std::vector<Timer> timers;
    timers.reserve(name == "timers" ? count + 1 : 1);
    timers.emplace_back(context);
    auto strand = asio::make_strand(context);
    std::jthread second;
    if (name == "chain") repost(context, count);
    if (name == "strand_1") {
        for (int producer = 0; producer < 2; producer++) asio::post(context, [&] { produce(context, strand, count / 2); });
        second = std::jthread([&] { pin(1), context.run(); });
    }
    if (name == "timers") {
        auto soonest = steady_clock::now() + 60s;
        for (long number = 0; number < count; number++)
            timers.emplace_back(context, soonest + milliseconds(number * 104729 % 60000)).async_wait([](std::error_code) {});
        timers.clear();
    }
    context.run();
}

static nanoseconds lateness() {
    io_context context(1);
    auto guard = asio::make_work_guard(context);
    Timer timer(context);
    std::vector<nanoseconds> overshoots;
    while (overshoots.size() < 1001) {
        timer.expires_after(200us);
        timer.async_wait([&](std::error_code) { overshoots.push_back(steady_clock::now() - timer.expiry()); });
        context.run_one();
    }
    std::ranges::nth_element(overshoots, overshoots.begin() + 500);
    return overshoots[500];
}

int main(int argc, char **argv) {
    std::vector<std::string> words(argv + 1, argv + argc);
    if (words.at(0) == "echo") {
        work = microseconds(std::stoi(words.at(4)));
        serve(std::stoi(words.at(1)), std::stoi(words.at(2)));
        return 0;
    }
    pin(0);
    const std::string &name = words.at(1);
    if (name == "lateness") {
        std::cout << name << ' ' << lateness().count() << '\n';
        return 0;
    }
    long count = std::stol(words.at(2));
    run_once(name, count);
    auto started = steady_clock::now();
    run_once(name, count);
    std::cout << name << ' ' << nanoseconds(steady_clock::now() - started).count() / double(count) << '\n';
}
