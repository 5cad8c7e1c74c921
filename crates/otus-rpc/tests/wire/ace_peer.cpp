// Marshals one fixed sample with ACE, for ace.rs to compare.
//
//   ace_peer write        writes the sample to stdout, with 0xaa left in the padding
//   ace_peer little|big   reads a sample in that order from stdin, and writes it as above
//   ace_peer crc          prints the CRC of stdin

#include <ace/ACE.h>
#include <ace/CDR_Stream.h>

#include <cstring>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

struct Sample {
  ACE_CDR::Boolean flag = true;
  ACE_CDR::Short small = -2;
  ACE_CDR::Octet octet = 0x7f;
  ACE_CDR::LongLong large = -0x0102030405060708;
  std::string text = "h\xc3\xb6\xc3\xb6t";
  ACE_CDR::Float single = 1.5f;
  std::string empty;
  ACE_CDR::Double real = -0.1;
  std::vector<ACE_CDR::Double> no_reals;
  std::vector<ACE_CDR::Octet> octets{1, 2, 3};
  std::vector<ACE_CDR::Double> reals{2.0, 0.25};
  ACE_CDR::Boolean present = true;
  ACE_CDR::UShort optional = 0x0506;
  ACE_CDR::ULong variant = 1;
  ACE_CDR::Long variant_field = -7;
};

bool write(ACE_OutputCDR &out, const Sample &s) {
  return out.write_boolean(s.flag) && out << s.small && out.write_octet(s.octet) &&
         out << s.large && out << s.text.c_str() && out << s.single && out << s.empty.c_str() &&
         out << s.real && out.write_ulong(s.no_reals.size()) &&
         out.write_double_array(s.no_reals.data(), s.no_reals.size()) &&
         out.write_ulong(s.octets.size()) &&
         out.write_octet_array(s.octets.data(), s.octets.size()) &&
         out.write_ulong(s.reals.size()) &&
         out.write_double_array(s.reals.data(), s.reals.size()) && out.write_boolean(s.present) &&
         out << s.optional && out << s.variant && out << s.variant_field;
}

template <typename T> bool read_count(ACE_InputCDR &in, std::vector<T> &sequence) {
  ACE_CDR::ULong count;
  if (!(in >> count) || count > in.length()) return false;
  sequence.resize(count);
  return true;
}

bool read(ACE_InputCDR &in, Sample &s) {
  return in.read_boolean(s.flag) && in >> s.small && in.read_octet(s.octet) && in >> s.large &&
         in >> s.text && in >> s.single && in >> s.empty && in >> s.real &&
         read_count(in, s.no_reals) && in.read_double_array(s.no_reals.data(), s.no_reals.size()) &&
         read_count(in, s.octets) && in.read_octet_array(s.octets.data(), s.octets.size()) &&
         read_count(in, s.reals) && in.read_double_array(s.reals.data(), s.reals.size()) &&
         in.read_boolean(s.present) && in >> s.optional && in >> s.variant &&
         in >> s.variant_field && in.length() == 0;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  const std::string mode = argv[1];
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  if (mode == "crc") {
    std::cout << std::hex << ACE::crc32(static_cast<const void *>(input.data()), input.size());
    return 0;
  }

  Sample sample;
  if (mode != "write") {
    ACE_Message_Block block(input.size() + ACE_CDR::MAX_ALIGNMENT);
    ACE_CDR::mb_align(&block);
    block.copy(input.data(), input.size());
    ACE_InputCDR in(&block, mode == "big" ? ACE_CDR::BYTE_ORDER_BIG_ENDIAN
                                          : ACE_CDR::BYTE_ORDER_LITTLE_ENDIAN);
    if (!read(in, sample)) return 1;
  }

  alignas(ACE_CDR::MAX_ALIGNMENT) char buffer[512];
  std::memset(buffer, 0xaa, sizeof buffer);
  ACE_OutputCDR out(buffer, sizeof buffer);
  if (!write(out, sample)) return 1;
  std::cout.write(out.begin()->rd_ptr(), out.total_length());
}
