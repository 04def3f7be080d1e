#pragma once

#if defined(__SANITIZE_THREAD__)
#define ISOPOOL_TEST_THREAD_SANITIZED
#elif defined(__SANITIZE_ADDRESS__)
#define ISOPOOL_TEST_SANITIZED
#elif defined(__clang__)
#if __has_feature(thread_sanitizer)
#define ISOPOOL_TEST_THREAD_SANITIZED
#elif __has_feature(address_sanitizer)
#define ISOPOOL_TEST_SANITIZED
#endif
#endif

#ifdef ISOPOOL_TEST_THREAD_SANITIZED
#define ISOPOOL_TEST_SANITIZED
#endif
