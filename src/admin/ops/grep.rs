//! Searching events for exact text. A batch is searched once, however many items it has.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;

use crate::inbox::LastOpened;
use crate::model::{Opened, Record};
use crate::store::{self, Connection, events};

pub struct Grep<'a> {
    /// An event needs only one of these.
    texts: Vec<Finder<'a>>,
    last: LastOpened,
    /// The batch that was searched last, and for each text the blocks of it in which a match starts.
    batch: Option<(i64, Vec<Vec<usize>>)>,
    /// Whether the last event needed a request of its own to be read.
    pub has_just_opened: bool,
}

/// A batch is indexed by blocks of this size, so that the index stays small even if the text is everywhere.
const BLOCK: usize = 1024;

impl<'a> Grep<'a> {
    pub fn new(texts: &'a [String]) -> Option<Self> {
        let texts: Vec<_> = texts.iter().map(Finder::new).collect();
        (!texts.is_empty()).then(|| Self { texts, last: LastOpened::default(), batch: None, has_just_opened: false })
    }

    /// Looks in the event's own envelope, so that one item does not match for its neighbours' text.
    pub fn finds(&mut self, db: &Connection, seq: u64) -> store::Result<bool> {
        let Some(record) = events::record(db, seq)? else { return Ok(false) };
        let holds = |bytes: &[u8]| self.texts.iter().any(|text| text.find(bytes).is_some());
        if holds(record.key.as_bytes()) || holds(record.kind.as_bytes()) {
            return Ok(true);
        }
        self.has_just_opened = self.batch.as_ref().is_none_or(|(request, _)| *request != record.request);
        let opened = self.last.get(db, &record).map_err(|error| store::unreadable(seq, &error))?;
        if record.place.is_whole() {
            return Ok(holds(&opened.plain));
        }
        opened.pieces(&record.place).map_err(|error| store::unreadable(seq, &error))?;
        Ok(self.finds_in_batch(&record, &opened))
    }

    fn finds_in_batch(&mut self, record: &Record, opened: &Arc<Opened>) -> bool {
        let plain = &opened.plain[..];
        let batch = self.batch.take().filter(|(request, _)| *request == record.request);
        let blocks = batch.map_or_else(|| self.texts.iter().map(|text| blocks(text, plain)).collect(), |(_, it)| it);
        let ranges = &record.place.ranges;
        let is_found = self.texts.iter().zip(&blocks).any(|(text, blocks)| {
            ranges.iter().any(|range| is_within(text, blocks, plain, range)) || is_across_a_cut(text, plain, ranges)
        });
        self.batch = Some((record.request, blocks));
        is_found
    }
}

fn blocks(text: &Finder, plain: &[u8]) -> Vec<usize> {
    let (mut blocks, mut from) = (Vec::new(), 0);
    while let Some(at) = plain.get(from..).and_then(|rest| text.find(rest)) {
        blocks.push((from + at) / BLOCK);
        from = ((from + at) / BLOCK + 1) * BLOCK;
    }
    blocks
}

fn is_within(text: &Finder, blocks: &[usize], plain: &[u8], range: &Range<usize>) -> bool {
    let candidates = &blocks[blocks.partition_point(|block| *block < range.start / BLOCK)..];
    candidates.iter().take_while(|block| *block * BLOCK < range.end).any(|block| {
        let end = ((block + 1) * BLOCK + text.needle().len()).min(range.end);
        text.find(&plain[(block * BLOCK).max(range.start)..end]).is_some()
    })
}

/// Whether the text is in the envelope only because the items between two of its pieces are cut out.
fn is_across_a_cut(text: &Finder, plain: &[u8], ranges: &[Range<usize>]) -> bool {
    let (reach, mut seam) = (text.needle().len(), Vec::new());
    for piece in ranges.iter().map(|range| &plain[range.clone()]) {
        seam.extend_from_slice(&piece[..piece.len().min(reach)]);
        if text.find(&seam).is_some() {
            return true;
        }
        if piece.len() > reach {
            seam = piece[piece.len() - reach..].to_vec();
        }
    }
    false
}
