//! Nothing but tests, which are here so that building Otus's own never builds these peers.
