//! Stock Python libraries behind hookbox.
