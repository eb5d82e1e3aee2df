//! Secrets as people write and save them.
