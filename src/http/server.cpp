#include "http/server.h"

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <list>
#include <thread>

#include "base/sockets.h"
#include "base/text.h"

namespace gputend::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using namespace std::chrono_literals;
using ErrorCode = boost::system::error_code;
using Protocol = asio::generic::stream_protocol;

constexpr std::size_t kMostConnections = 128;
constexpr std::size_t kLargestHeader = std::size_t{16} * 1024;
constexpr std::size_t kLargestBody = std::size_t{64} * 1024;
constexpr auto kRequestTime = 90s;  // includes the idle time of a kept-alive connection between scrapes
constexpr auto kResponseTime = 30s;

class Connection;
// Least recently active first.
using Connections = std::list<Connection*>;

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Protocol::socket socket, const Handler& handler, Connections& all, bool local)
      : socket_(std::move(socket)),
        timer_(socket_.get_executor()),
        handler_(handler),
        all_(all),
        place_(all.insert(all.end(), this)) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (local && ::getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0) {
      peer_ = credentials.uid;
    }
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { all_.erase(place_); }

  void read() {
    auto& parser = parser_.emplace();
    parser.header_limit(kLargestHeader);
    parser.body_limit(kLargestBody);
    allow(kRequestTime);
    beast::http::async_read(
        socket_, buffer_, parser,
        [self = shared_from_this()](ErrorCode error, std::size_t) { self->answer(error); });
  }

  void close() {
    ErrorCode ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
    all_.splice(all_.end(), all_, place_);
  }

 private:
  void allow(std::chrono::seconds time) {
    all_.splice(all_.end(), all_, place_);
    timer_.expires_after(time);
    timer_.async_wait([weak = weak_from_this()](ErrorCode cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->close();
    });
  }

  void answer(ErrorCode error) {
    using beast::http::error::body_limit, beast::http::error::header_limit;
    if (error == header_limit || error == body_limit) {
      send({.status = error == body_limit ? 413U : 431U, .body = "the request is too large\n"}, false, false);
    }
    if (error) return;
    auto& request = parser_.value().get();
    const bool head = request.method() == beast::http::verb::head;
    const std::string target(request.target());
    response_.version(request.version());
    send(handler_({.method = head ? "GET" : std::string(request.method_string()),
                   .path = target.substr(0, target.find('?')),
                   .body = std::move(request.body()),
                   .peer = peer_}),
         request.keep_alive(), head);
  }

  void send(Response response, bool keep_alive, bool head) {
    response_.result(response.status);
    response_.set(beast::http::field::content_type, response.content_type);
    response_.set("X-Content-Type-Options", "nosniff");
    response_.keep_alive(keep_alive);
    response_.content_length(response.body.size());
    if (!head) response_.body() = std::move(response.body);
    allow(kResponseTime);
    beast::http::async_write(socket_, response_,
                             [self = shared_from_this(), keep_alive](ErrorCode error, std::size_t) {
                               std::string().swap(self->response_.body());
                               if (!error && keep_alive) self->read();
                             });
  }

  Protocol::socket socket_;
  asio::steady_timer timer_;
  const Handler& handler_;
  Connections& all_;
  Connections::iterator place_;
  std::optional<uid_t> peer_;
  beast::flat_buffer buffer_;
  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  beast::http::response<beast::http::string_body> response_;
};

}  // namespace

class Server::Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    io_.stop();
    if (thread_.joinable()) thread_.join();
    if (!socket_file_.empty()) ::unlink(socket_file_.c_str());
  }

  // These throw boost::system::system_error.
  void bind_tcp(const std::string& host, const std::string& port) {
    using asio::ip::tcp;
    tcp::acceptor acceptor(io_);
    tcp::resolver resolver(io_);
    auto endpoint = resolver.resolve(host.empty() ? "::" : host, port, tcp::resolver::passive)->endpoint();
    ErrorCode no_ipv6;
    if (acceptor.open(endpoint.protocol(), no_ipv6) && host.empty()) endpoint = {tcp::v4(), endpoint.port()};
    if (!acceptor.is_open()) acceptor.open(endpoint.protocol());
    if (endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false));
    acceptor.set_option(tcp::acceptor::reuse_address(true));
    acceptor.bind(endpoint);
    acceptor.listen();
    const auto bound = endpoint.address().to_string();
    address_ = fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + bound + "]" : bound,
                           acceptor.local_endpoint().port());
    acceptor_.assign(Protocol(endpoint.protocol()), acceptor.release());
  }

  void bind_unix(const Path& file) {
    const Protocol::endpoint endpoint(asio::local::stream_protocol::endpoint(file.native()));
    acceptor_.open(endpoint.protocol());
    acceptor_.bind(endpoint);
    socket_file_ = file;
    address_ = file;
    ::chmod(file.c_str(), 0666);
    acceptor_.listen();
  }

  void start(Handler handler) {
    handler_ = std::move(handler);
    accept();
    thread_ = std::thread([this] { io_.run(); });
  }

  const std::string& address() const { return address_; }

 private:
  void accept() {
    acceptor_.async_accept([this](ErrorCode error, Protocol::socket socket) {
      if (error) {  // Out of descriptors, most likely; trying again at once would spin.
        pause_.expires_after(100ms);
        pause_.async_wait([this](ErrorCode) { accept(); });
        return;
      }
      // The longest idle makes room, so that idle clients cannot starve a scrape.
      if (connections_.size() >= kMostConnections) connections_.front()->close();
      std::make_shared<Connection>(std::move(socket), handler_, connections_, !socket_file_.empty())->read();
      accept();
    });
  }

  Handler handler_;
  Connections connections_;
  asio::io_context io_{1};
  asio::basic_socket_acceptor<Protocol> acceptor_{io_};
  asio::steady_timer pause_{io_};
  std::string address_;
  Path socket_file_;
  std::thread thread_;
};

Result<Server> Server::on_tcp(const std::string& address) {
  const auto colon = address.rfind(':');
  if (colon == std::string::npos || !parse_integer<std::uint16_t>(address.substr(colon + 1))) {
    return fail("cannot listen on \"{}\": expected HOST:PORT or :PORT", address);
  }
  auto host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  try {
    auto listener = std::make_unique<Listener>();
    listener->bind_tcp(host, address.substr(colon + 1));
    return Server(std::move(listener));
  } catch (const boost::system::system_error& error) {
    return fail("cannot listen on {}: {}", address, error.code().message());
  }
}

Result<Server> Server::on_unix(const Path& socket) {
  if (is_listening(socket))
    return fail("cannot listen on {}: another agent is listening there", socket.string());
  std::error_code problem;
  if (std::filesystem::is_socket(socket, problem)) std::filesystem::remove(socket, problem);
  if (socket.has_parent_path() && !std::filesystem::create_directories(socket.parent_path(), problem) &&
      problem) {
    return fail_system(problem.value(), "cannot create the directory of {}", socket.string());
  }
  try {
    auto listener = std::make_unique<Listener>();
    listener->bind_unix(socket);
    return Server(std::move(listener));
  } catch (const boost::system::system_error& error) {
    return fail("cannot listen on {}: {}", socket.string(), error.code().message());
  }
}

Server::Server(std::unique_ptr<Listener> listener) : listener_(std::move(listener)) {}
Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

void Server::start(Handler handler) { listener_->start(std::move(handler)); }
std::string Server::address() const { return listener_->address(); }

}  // namespace gputend::http
