//! Text with parts in braces.
