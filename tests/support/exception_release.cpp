// libstdc++ counts an exception's holders in code that ThreadSanitizer does not see. So when one thread reads
// an exception and lets it go, and another then frees it, the sanitizer misses the order and reports a race.
// These wrappers hide the freeing, and nothing else. A suppression would depend on a working symbolizer.

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes the names
extern "C" {

void AnnotateIgnoreWritesBegin(const char* file, int line);
void AnnotateIgnoreWritesEnd(const char* file, int line);

void __real___cxa_end_catch();
void __real__ZNSt15__exception_ptr13exception_ptr10_M_releaseEv(void* exception_ptr);

void __wrap___cxa_end_catch() {
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  __real___cxa_end_catch();
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

void __wrap__ZNSt15__exception_ptr13exception_ptr10_M_releaseEv(void* exception_ptr) {
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  __real__ZNSt15__exception_ptr13exception_ptr10_M_releaseEv(exception_ptr);
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
