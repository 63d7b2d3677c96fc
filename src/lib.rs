//! A lock-free, in-memory store of Redis-style sorted sets.
