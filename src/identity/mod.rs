//! Who is calling: the agent's SigV4 signature, checked over headers and body.
