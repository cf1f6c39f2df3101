"""Wrong kernels and right ones, simulated in float32 from each op's own formula."""
