//! Secrets in answers become markers, and markers in requests become secrets again.
