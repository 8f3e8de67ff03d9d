#pragma once

#include <functional>
#include <random>
#include <stop_token>
#include <string>

#include "base/files.h"
#include "base/json.h"
#include "base/time.h"
#include "http/client.h"
#include "kubernetes/credentials.h"

namespace gputend::kubernetes {

inline constexpr int kNotFound = 404;
inline constexpr int kConflict = 409;

// Requests to the API server, for one thread. An error's code is the HTTP status, or 0 without a reply.
class ApiClient {
 public:
  explicit ApiClient(Path kubeconfig) : kubeconfig_(std::move(kubeconfig)) {}
  // For a client that does not outlive its credentials.
  explicit ApiClient(Credentials credentials) : credentials_(std::move(credentials)) {}

  // Requests end early once this is triggered.
  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }

  Result<Json> get(const std::string& path) { return request("GET", path, "", ""); }
  Result<Json> merge_patch(const std::string& path, const Json& patch) {
    return request("PATCH", path, "application/merge-patch+json", dump(patch));
  }
  Result<Json> strategic_patch(const std::string& path, const Json& patch) {
    return request("PATCH", path, "application/strategic-merge-patch+json", dump(patch));
  }
  Result<Json> post(const std::string& path, const Json& object) {
    return request("POST", path, "application/json", dump(object));
  }

  Result<Json> put(const std::string& path, const Json& object) {
    return request("PUT", path, "application/json", dump(object));
  }
  // An object that is already gone is not an error.
  Result<> remove(const std::string& path);

  // Passes on each event of a watch until the server ends it, which takes some minutes. The path must have a
  // query. An event that cannot be parsed is passed as an empty object, so that no change goes unnoticed.
  Result<> watch(const std::string& path, const std::function<void(const Json&)>& on_event);

  // How long to wait after a failure: what the server asked for, or a growing, jittered delay. All of a
  // cluster's agents are one user to the API server, and must not retry in step.
  Duration retry_delay();
  // Counts an answer that was no use as a failure, so that asking again backs off.
  void note_refusal() { ++failures_; }
  void note_success() { failures_ = 0; }
  Duration jittered(Duration delay);

 private:
  Result<Json> request(const std::string& method, const std::string& path, const std::string& content_type,
                       const std::string& body);
  Result<Json> send(http::Call call);

  Path kubeconfig_;
  std::optional<Credentials> credentials_;
  std::stop_token stop_;
  int failures_ = 0;
  Duration server_delay_{};
  std::minstd_rand random_{std::random_device()()};
};

// Runs code that reads a response and throws if that is not what the API documents. The exception becomes an
// error.
template <class T>
Result<T> guarded(const std::function<Result<T>()>& body) {
  try {
    return body();
  } catch (const Json::exception& error) {
    return fail("cannot read the API server's answer: {}", error.what());
  }
}

}  // namespace gputend::kubernetes
