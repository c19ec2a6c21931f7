//! Anchors: copies of seals, kept where whoever holds the store cannot remove them.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::files::NewFile;
use crate::store::Seal;
use crate::upstream::Upstream;

pub enum Destination {
    Folder(PathBuf),
    /// `prefix` is empty or ends in a slash.
    Bucket {
        name: String,
        prefix: String,
    },
}

impl Destination {
    /// From `s3://bucket/prefix`, or from a folder's path.
    pub fn new(place: &Path) -> Result<Self> {
        let text = place.to_string_lossy();
        let Some(rest) = text.strip_prefix("s3://") else {
            ensure!(!text.contains("://"), "--anchor is a folder or s3://BUCKET/PREFIX");
            return Ok(Self::Folder(std::path::absolute(place)?));
        };
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!name.is_empty(), "--anchor names no bucket");
        Ok(Self::Bucket {
            name: name.into(),
            prefix: prefix.split_terminator('/').flat_map(|part| [part, "/"]).collect(),
        })
    }

    pub(super) async fn put(&self, upstream: &Upstream, line: Vec<u8>, locked_until: Timestamp) -> Result<()> {
        let seal = Seal::parse(&line)?;
        match self {
            Self::Bucket { name, prefix } => Ok(upstream.put_anchor(name, prefix, &seal, locked_until).await?),
            Self::Folder(folder) => {
                let (folder, name) = (folder.clone(), seal.file_name());
                let write = move || {
                    std::fs::create_dir_all(&folder)?;
                    let mut file = NewFile::create(&folder.join(name), 0o444)?;
                    file.write_all(&[&line, b"\n".as_slice()].concat())?;
                    file.publish()
                };
                Ok(tokio::task::spawn_blocking(write).await??)
            }
        }
    }
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Bucket { name, prefix } => write!(f, "s3://{name}/{prefix}"),
        }
    }
}
