//! Carries hand-offs between routers over NATS JetStream.
