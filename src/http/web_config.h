#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gputend::http {

enum class ClientCertificate : std::uint8_t { kNotAsked, kVerifiedIfGiven, kRequired };
enum class TlsVersion : std::uint16_t { kTls12 = 0x0303, kTls13 = 0x0304 };  // as on the wire

// Certificates and keys are PEM text.
struct TlsSettings {
  std::string certificate;
  std::string key;
  ClientCertificate client_certificate = ClientCertificate::kNotAsked;
  std::string client_authority;
  std::vector<std::string> client_names;  // if any, a client's certificate must have one as a SAN
  TlsVersion oldest = TlsVersion::kTls12;
  TlsVersion newest = TlsVersion::kTls13;
  std::vector<std::string> cipher_suites;  // by IANA's names
  bool prefer_server_cipher_suites = true;
  std::vector<std::string> curves;  // by OpenSSL's names

  bool operator==(const TlsSettings&) const = default;
};

using Headers = std::map<std::string, std::string>;
using Users = std::map<std::string, std::string>;  // bcrypt hashes, by name

// What Prometheus's web-config file says, with the content of the files that it names.
struct WebConfig {
  std::optional<TlsSettings> tls;
  Users users;
  Headers headers;  // added to every response

  bool operator==(const WebConfig&) const = default;
};

}  // namespace gputend::http
