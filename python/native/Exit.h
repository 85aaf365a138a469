#pragma once

namespace lanewise::python {

/// Before 3.14, an exiting Python ends a daemon thread by unwinding it. Most of PyTorch's
/// functions, some of which our ops call, then abort the process. After this, such a thread sleeps
/// instead.
void surviveDaemonThreads();

} // namespace lanewise::python
