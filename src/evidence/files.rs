//! The files that evidence is kept in.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use crate::vault;

/// A file that appears whole and durable or not at all, and never in place of another.
pub struct NewFile {
    file: File,
    draft: PathBuf,
    path: PathBuf,
}

impl NewFile {
    pub fn create(path: &Path, mode: u32) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let draft = path.with_file_name(format!(".{}", hex::encode(vault::random::<8>().map_err(io::Error::other)?)));
        Ok(Self { file: OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?, draft, path })
    }

    /// Where it is until it is published.
    pub fn draft(&self) -> &Path {
        &self.draft
    }

    pub fn publish(self) -> io::Result<()> {
        self.file.sync_all()?;
        // Unlike a rename, this fails if the name is taken.
        fs::hard_link(&self.draft, &self.path)?;
        make_durable(&self.path)
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.draft);
    }
}

/// Syncs the folders that lead to a file, which may be as new as it is.
pub fn make_durable(path: &Path) -> io::Result<()> {
    path.ancestors().skip(1).take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}

/// The file itself, or those of a folder in order of name. Hidden ones are drafts.
pub fn within(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.is_file() && !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    files.sort();
    Ok(files)
}

/// Unpacks it, if its name ends in `.gz`. That means every gzip member, since `zcat` shows an auditor them all.
pub fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let file = BufReader::with_capacity(1 << 16, File::open(path)?);
    Ok(if path.extension().is_some_and(|it| it == "gz") {
        Box::new(BufReader::new(MultiGzDecoder::new(file)))
    } else {
        Box::new(file)
    })
}

/// A file that went through a Windows editor or shell has the same lines with other endings.
pub fn each_line(mut file: impl BufRead, mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if file.fill_buf()?.starts_with(MARK) {
        file.consume(MARK.len());
    }
    let mut buffer = Vec::new();
    while file.read_until(b'\n', &mut buffer)? > 0 {
        let line = buffer.strip_suffix(b"\n").unwrap_or(&buffer);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if !line.is_empty() {
            visit(line)?;
        }
        buffer.clear();
    }
    Ok(())
}
