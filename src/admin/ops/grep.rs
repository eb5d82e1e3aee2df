//! Searching events for exact text. A batch is searched once, however many items it has.

use std::ops::Range;

use memchr::memmem::Finder;

use crate::model::{Opened, Record};

pub struct Grep<'a> {
    /// An event needs only one of these.
    texts: Vec<Finder<'a>>,
    /// The batch that was searched last, and for each text the blocks of it in which a match starts.
    batch: Option<(i64, Vec<Vec<usize>>)>,
}

/// A batch is indexed by blocks of this size, so that the index stays small even if the text is everywhere.
const BLOCK: usize = 1024;

impl<'a> Grep<'a> {
    pub fn new(texts: &'a [String]) -> Option<Self> {
        let texts: Vec<_> = texts.iter().map(Finder::new).collect();
        (!texts.is_empty()).then_some(Self { texts, batch: None })
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.texts.iter().any(|text| text.find(bytes).is_some())
    }

    pub fn is_in_labels(&self, key: &str, kind: &str) -> bool {
        self.is_in(key.as_bytes()) || self.is_in(kind.as_bytes())
    }

    /// Looks in the event's own envelope, so that one item does not match for its neighbours' text.
    pub fn is_in_event(&mut self, record: &Record, opened: &Opened) -> bool {
        self.is_in_labels(&record.key, &record.kind)
            || if record.place.is_whole() { self.is_in(&opened.plain) } else { self.is_in_batch(record, &opened.plain) }
    }

    fn is_in_batch(&mut self, record: &Record, plain: &[u8]) -> bool {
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
