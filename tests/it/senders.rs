//! Senders that bend HTTP, or try a URL before they use it.
