//! Bytes and a time in, verdict and items out.
