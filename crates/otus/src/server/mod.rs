//! Acceptors, connectors and service handlers.
