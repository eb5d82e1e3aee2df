//! The bodies that a sweep has found, kept on disk until it has listed the oldest. A long outage makes many.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub struct Spool<'a> {
    folder: &'a Path,
    /// Made on first use. It has no name, so it goes with the process.
    file: Option<File>,
    length: u64,
}

impl<'a> Spool<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, file: None, length: 0 }
    }

    /// Returns where `body` lies.
    pub fn push(&mut self, body: &str) -> io::Result<Range<u64>> {
        let place = self.length..self.length + body.len() as u64;
        self.file()?.write_all_at(body.as_bytes(), place.start)?;
        self.length = place.end;
        Ok(place)
    }

    pub fn read(&mut self, place: Range<u64>) -> io::Result<String> {
        let mut body = vec![0; (place.end - place.start) as usize];
        self.file()?.read_exact_at(&mut body, place.start)?;
        String::from_utf8(body).map_err(io::Error::other)
    }

    fn file(&mut self) -> io::Result<&File> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(self.folder), Ok)?;
        Ok(self.file.insert(file))
    }
}
