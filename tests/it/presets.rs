//! What presets make of real events, and what the application then gets.
