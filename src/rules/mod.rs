//! Permit, hold or deny: Cedar rules over one call and its facts. No I/O.
