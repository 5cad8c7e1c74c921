// Calls the `calculator` example from C++, marshalling with ACE's CDR streams.
//
//   c++ calculator_client.cpp -lACE -o calculator_client
//   ./calculator_client 127.0.0.1:7000

#include <ace/ACE.h>
#include <ace/CDR_Stream.h>
#include <ace/INET_Addr.h>
#include <ace/SOCK_Connector.h>

#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>

namespace {

enum Message : std::uint16_t { Add = 1, Divide, Accumulate, Remind, Factorize };
enum Flag : std::uint8_t { IsReply = 1, IsError = 2, IsBigEndian = 4 };

constexpr std::size_t header_size = 24;
constexpr std::uint32_t body_limit = 16 << 20;
const std::string magic_and_version = "OTUS\x01";
const ACE_Time_Value patience(30);

// An error reply. The connection is still good.
struct Refusal {
  ACE_CDR::ULong code;
  std::string message;
};

void require(bool condition, const char *problem) {
  if (!condition) throw std::runtime_error(problem);
}

// The header is little-endian on every machine.
void append(std::string &header, std::uint32_t number, int size) {
  for (int i = 0; i < size; ++i) header += static_cast<char>(number >> 8 * i);
}

std::uint32_t field(const char *header, int offset, int size) {
  std::uint32_t number = 0;
  while (size--) number = number << 8 | static_cast<std::uint8_t>(header[offset + size]);
  return number;
}

template <typename T> T next(ACE_InputCDR &in) {
  T value;
  require(in >> value, "the reply is too short");
  return value;
}

class Connection {
public:
  explicit Connection(const char *address) {
    require(ACE_SOCK_Connector().connect(stream_, ACE_INET_Addr(address), &patience) == 0,
            "cannot connect");
  }
  Connection(const Connection &) = delete;
  ~Connection() { stream_.close(); }

  // Sends the arguments, and returns a stream of the results.
  template <typename... Arguments>
  ACE_InputCDR call(std::uint16_t message, const Arguments &...arguments) {
    ACE_OutputCDR out;
    require((true && ... && (out << arguments)), "cannot marshal the arguments");
    send(message, out);
    return receive(message);
  }

private:
  void send(std::uint16_t message, const ACE_OutputCDR &out) {
    std::string body;
    for (auto *block = out.begin(); block != out.end(); block = block->cont())
      body.append(block->rd_ptr(), block->length());
    std::string frame = magic_and_version;
    append(frame, out.byte_order() == ACE_CDR::BYTE_ORDER_BIG_ENDIAN ? IsBigEndian : 0, 1);
    append(frame, message, 2);
    append(frame, ++call_id_, 4);
    append(frame, body.size(), 4);
    append(frame, ACE::crc32(body.data(), body.size()), 4);
    append(frame, ACE::crc32(frame.data(), frame.size()), 4);
    frame += body;
    require(stream_.send_n(frame.data(), frame.size(), &patience) > 0, "cannot send");
  }

  ACE_InputCDR receive(std::uint16_t message) {
    char header[header_size];
    require(stream_.recv_n(header, header_size, &patience) > 0, "no reply");
    require(magic_and_version.compare(0, 5, header, 5) == 0, "wrong magic or version");
    require(field(header, 20, 4) == ACE::crc32(header, 20), "wrong header CRC");
    const std::uint32_t flags = field(header, 5, 1), size = field(header, 12, 4);
    require((flags & IsReply) && field(header, 6, 2) == message && field(header, 8, 4) == call_id_,
            "not the reply to this call");
    require(size <= body_limit, "the reply is too long");

    // ACE_InputCDR aligns by address, so the body must start at an aligned one.
    ACE_Message_Block body(size + ACE_CDR::MAX_ALIGNMENT);
    ACE_CDR::mb_align(&body);
    require(size == 0 || stream_.recv_n(body.wr_ptr(), size, &patience) > 0, "no body");
    body.wr_ptr(size);
    require(field(header, 16, 4) == ACE::crc32(body.rd_ptr(), size), "wrong body CRC");
    ACE_InputCDR in(&body, flags & IsBigEndian ? ACE_CDR::BYTE_ORDER_BIG_ENDIAN
                                               : ACE_CDR::BYTE_ORDER_LITTLE_ENDIAN);
    if (flags & IsError) throw Refusal{next<ACE_CDR::ULong>(in), next<std::string>(in)};
    return in;
  }

  ACE_SOCK_Stream stream_;
  std::uint32_t call_id_ = 0;
};

template <typename Result, typename... Arguments>
void show(Connection &server, const char *label, std::uint16_t message, Arguments... arguments) {
  std::cout << label << ": ";
  try {
    ACE_InputCDR reply = server.call(message, arguments...);
    std::cout << next<Result>(reply) << '\n';
  } catch (const Refusal &refusal) {
    std::cout << "error " << refusal.code << ", " << refusal.message << '\n';
  }
}

} // namespace

int main(int argc, char **argv) try {
  using Int = ACE_CDR::LongLong;
  using Count = ACE_CDR::ULong;
  require(argc == 2, "usage: calculator_client ADDR");
  Connection server(argv[1]);

  show<Int>(server, "add", Add, Int{-2}, Int{44});
  show<double>(server, "divide", Divide, 1.0, 8.0);
  show<double>(server, "divide by zero", Divide, 1.0, 0.0);
  // A sequence is its count, then its elements.
  show<Int>(server, "accumulate", Accumulate, Count{3}, Int{1}, Int{2}, Int{3});
  show<Int>(server, "accumulate again", Accumulate, Count{1}, Int{10});
  show<std::string>(server, "remind", Remind, "hoot", Count{1});
  show<Int>(server, "unknown", 99);

  ACE_InputCDR factors = server.call(Factorize, Count{360});
  std::cout << "factorize:";
  for (Count left = next<Count>(factors); left > 0; --left) std::cout << ' ' << next<Count>(factors);
  std::cout << '\n';
} catch (const std::exception &error) {
  std::cerr << "calculator_client: " << error.what() << '\n';
  return 1;
}
