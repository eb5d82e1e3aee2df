//! A list beside the items that describes them, such as WhatsApp's `contacts`.
//!
//! Libraries read the first item and the first companion, so a narrowed item must keep only its own.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::split::Branch;
use crate::provider::preset::Companions;
use crate::template::json::{Document, Pointer, Value};

/// By where an item starts: the stretches before and after its own companion.
pub(super) type Cuts = HashMap<usize, [Range<usize>; 2]>;

type Id<'a> = Cow<'a, [u8]>;

impl Companions {
    /// Adds the cuts for each item under `branch`.
    pub(super) fn find_cuts(&self, document: &Document, branch: &Branch, cuts: &mut Cuts) {
        let lists = || branch.branches.iter().filter(|list| list.is_array);
        let items: Vec<_> = lists()
            .flat_map(|list| &list.branches)
            .filter(|item| item.branches.is_empty())
            .map(|item| document.value_at(item.span.start))
            .collect();
        if !items.is_empty()
            && let Some(list) = document.value_at(branch.span.start).get(&self.list).filter(|list| list.is_array())
            && lists().all(|split| split.span.start != list.start())
        {
            self.cut_list(list, &items, cuts);
        }
        for inner in &branch.branches {
            self.find_cuts(document, inner, cuts);
        }
    }

    fn cut_list(&self, list: Value, items: &[Value], cuts: &mut Cuts) {
        let companions: Vec<_> = list.children().map(|child| child.value).collect();
        let owned = self.pair(items, &companions);
        // A list that says nothing about any item is not ours to change.
        if owned.iter().all(Option::is_none) {
            return;
        }
        let spans: Vec<_> = companions.iter().map(|companion| companion.span()).collect();
        let (start, end) = (spans[0].start, spans[spans.len() - 1].end);
        for (item, own) in items.iter().zip(owned) {
            let kept = own.map_or(end..end, |index| spans[index].clone());
            cuts.insert(item.start(), [start..kept.start, kept.end..end]);
        }
    }

    /// The index of each item's companion.
    fn pair(&self, items: &[Value], companions: &[Value]) -> Vec<Option<usize>> {
        let mut index_of = HashMap::new();
        for (index, companion) in companions.iter().enumerate() {
            for id in ids(*companion, &self.id) {
                index_of.entry(id).or_insert(index);
            }
        }
        let mut owned: Vec<_> =
            items.iter().map(|item| ids(*item, &self.named_by).find_map(|id| index_of.get(&id).copied())).collect();

        // One phone number can be spelled in two ways, so what is left pairs up in order if it comes out even.
        let mut unmatched = HashMap::new();
        let mut ranks = Vec::new();
        for (at, item) in items.iter().enumerate().filter(|(at, _)| owned[*at].is_none()) {
            if let Some(id) = ids(*item, &self.named_by).next() {
                let next_rank = unmatched.len();
                ranks.push((at, *unmatched.entry(id).or_insert(next_rank)));
            }
        }
        let taken: HashSet<_> = owned.iter().flatten().collect();
        let mut spare: Vec<_> = index_of.into_values().filter(|index| !taken.contains(index)).collect();
        spare.sort_unstable();
        spare.dedup();
        if spare.len() == unmatched.len() {
            for (at, rank) in ranks {
                owned[at] = Some(spare[rank]);
            }
        }
        owned
    }
}

fn ids<'a>(value: Value<'a>, pointers: &[Pointer]) -> impl Iterator<Item = Id<'a>> {
    pointers.iter().filter_map(move |pointer| value.find(pointer)?.text()).filter(|id| !id.is_empty())
}
