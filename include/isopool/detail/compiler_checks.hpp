// Stops a build that lacks a language feature which isopool needs. After an #error the compiler would go on
// to hundreds of other errors, so the message is the name of a file that does not exist.
#pragma once

#ifndef __cpp_exceptions
#include "isopool: exceptions are required, since futures throw their tasks' errors; remove -fno-exceptions"
#elif !defined(__cpp_rtti)
#include "isopool: RTTI is required, since tasks and exceptions are known by their types; remove -fno-rtti"
#endif
