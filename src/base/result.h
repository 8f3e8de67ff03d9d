#pragma once

#include <fmt/core.h>
#include <tl/expected.hpp>

#include <string>
#include <system_error>
#include <utility>

namespace gputend {

// The message names the operation, the object and the cause.
struct Error {
  std::string message;
  int code = 0;  // errno, where the cause is a system call
};

// The project's one way to fail. Exceptions from libraries are caught where the library is called.
template <class T = void>
class [[nodiscard]] Result : public tl::expected<T, Error> {
 public:
  using tl::expected<T, Error>::expected;
};

using Failure = tl::unexpected<Error>;

template <class... Args>
Failure fail(fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{.message = fmt::format(format, std::forward<Args>(args)...)});
}

// Appends the text of an errno value to the message.
template <class... Args>
Failure fail_system(int code, fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{.message = fmt::format(format, std::forward<Args>(args)...) + ": " +
                                  std::generic_category().message(code),
                       .code = code});
}

}  // namespace gputend

// Returns the error of a Result from the calling function.
#define GPUTEND_TRY(result) \
  if (const auto& tried_result = (result); !tried_result) return ::gputend::Failure(tried_result.error())
