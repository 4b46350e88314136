// The version of these headers, for C and C++. It is stated nowhere else: the
// command, the shared library and the packages all take it from here.
//
// A constant, for any thread.

#ifndef WEFT_PLATFORM_VERSION_H_
#define WEFT_PLATFORM_VERSION_H_

#define WEFT_VERSION "0.1.0"

#endif  // WEFT_PLATFORM_VERSION_H_
