//! A list that is printed after all of it is known, and that may outgrow memory.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, Read, Seek, Write};
use std::marker::PhantomData;
use std::os::unix::fs::OpenOptionsExt;

use serde::de::DeserializeOwned;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use crate::vault;

pub struct Spool<T> {
    /// The older items, in a file that has no name.
    file: Option<File>,
    newer: Vec<u8>,
    length: usize,
    item: PhantomData<T>,
}

const MEMORY_BYTES: usize = 1 << 20;

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn push(&mut self, item: &T) -> io::Result<()> {
        serde_json::to_writer(&mut self.newer, item)?;
        self.length += 1;
        if self.newer.len() >= MEMORY_BYTES {
            let file = self.file.take().map_or_else(nameless_file, Ok)?;
            self.file.insert(file).write_all(&std::mem::take(&mut self.newer))?;
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn items(&self) -> io::Result<impl Iterator<Item = serde_json::Result<T>>> {
        let older: Box<dyn Read> = match self.file.as_ref() {
            Some(mut file) => file.rewind().map(|()| Box::new(file))?,
            None => Box::new(io::empty()),
        };
        Ok(serde_json::Deserializer::from_reader(BufReader::new(older.chain(self.newer.as_slice()))).into_iter())
    }
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self { file: None, newer: Vec::new(), length: 0, item: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Serialize for Spool<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.length))?;
        for item in self.items().map_err(S::Error::custom)? {
            list.serialize_element(&item.map_err(S::Error::custom)?)?;
        }
        list.end()
    }
}

fn nameless_file() -> io::Result<File> {
    let name = format!("countersign-{}", hex::encode(vault::random::<8>().map_err(io::Error::other)?));
    let path = std::env::temp_dir().join(name);
    let file = OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(&path)?;
    std::fs::remove_file(path).map(|()| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_its_order_and_little_memory() {
        let (mut spool, items) = (Spool::default(), (0..300).map(|n| (n, "x".repeat(10_000))));
        items.clone().for_each(|item| spool.push(&item).unwrap());
        assert!(spool.newer.len() < MEMORY_BYTES);
        assert!(spool.items().unwrap().map(Result::unwrap).eq(items));
    }
}
