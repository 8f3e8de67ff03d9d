#pragma once

#include <type_traits>

namespace gputend {

// For tests: what one of a vendor's header's types is in our declarations.
template <class T>
struct Ours {
  using Type = T;
};
template <class T>
using OursT = Ours<T>::Type;

template <class T>
  requires(std::is_enum_v<T> && sizeof(T) == sizeof(unsigned))
struct Ours<T> {
  using Type = unsigned;
};
template <class T>
struct Ours<T*> {
  using Type = OursT<T>*;
};
template <class R, class... Args>
struct Ours<R(Args...)> {
  using Type = OursT<R>(OursT<Args>...);
};

#define SAME_STRUCT(theirs, ours) \
  template <>                     \
  struct Ours<theirs> {           \
    using Type = ours;            \
  }

}  // namespace gputend
