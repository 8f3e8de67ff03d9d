#pragma once

#include <openssl/crypto.h>

namespace gputend::http {

// Call this before any use of OpenSSL. Ours would look for its configuration where it was built, which may be
// in a user's home, and that file can name code to load. It must not clean up at exit either, since a thread
// may still be using it.
inline void start_openssl() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
}

}  // namespace gputend::http
