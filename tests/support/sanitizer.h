// For tests that must do less, or measure differently, under a sanitizer.

#ifndef WEFT_TESTS_SUPPORT_SANITIZER_H_
#define WEFT_TESTS_SUPPORT_SANITIZER_H_

namespace weft {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

}  // namespace weft

#endif  // WEFT_TESTS_SUPPORT_SANITIZER_H_
