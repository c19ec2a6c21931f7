//! Signing with real credentials, and sending.
