//! Dividing the memory budget and the limit on open files.

pub const DEFAULT_MEMORY: usize = 512 << 20;
/// The process takes about 100 MiB under load, whatever its calls hold.
pub const LEAST_MEMORY: usize = 256 << 20;

/// For the store, the listeners, credential sources, chat and the gateway's own probes.
const OWN_FILES: usize = 64;
const MOST_CONNECTIONS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The bytes that agents' calls and connections may hold. The rest is for the store, the rules and operators.
    pub memory: usize,
    pub agent_connections: usize,
    pub operator_connections: usize,
    /// Those in use, and those that are kept for the next call.
    pub upstream_connections: usize,
    pub idle_connections: usize,
}

impl Limits {
    /// Whatever agents do, they cannot use the files that are left for operators.
    pub fn new(memory: usize, open_files: usize) -> Self {
        let part = |sixteenths| open_files.saturating_sub(OWN_FILES) / 16 * sixteenths;
        Self {
            memory: memory / 8 * 5,
            agent_connections: part(9).min(MOST_CONNECTIONS),
            operator_connections: part(1).min(MOST_CONNECTIONS),
            upstream_connections: part(5).min(4096),
            idle_connections: part(1).min(1024),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new(DEFAULT_MEMORY, usize::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_connections_together_fit_the_limit_on_open_files() {
        for files in [128, 256, 1024, 4096, 16_384, 1 << 20] {
            let it = Limits::new(DEFAULT_MEMORY, files);
            let parts = [it.agent_connections, it.operator_connections, it.upstream_connections, it.idle_connections];
            assert!(parts.iter().sum::<usize>() + OWN_FILES <= files && !parts.contains(&0), "{it:?}");
        }
    }
}
