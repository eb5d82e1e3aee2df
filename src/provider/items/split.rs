//! Finding the items of a batch, in one walk over it.

use std::ops::Range;

use crate::template::json::Value;

pub(super) const MAX_ITEMS: usize = 10_000;
/// Narrowing an item costs one cut for each list beside its own.
const MAX_LISTS: usize = 64;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum TooMany {
    #[error("the body holds more than 10,000 items")]
    Items,
    #[error("an object in the body holds more than {MAX_LISTS} lists of items")]
    Lists,
}

/// All the paths to items, merged.
#[derive(Debug, Default)]
pub(super) struct Paths {
    members: Vec<(String, Paths)>,
    every: Option<Box<Paths>>,
    /// Set if a path ends here: the rules to try, in order.
    pub rules: Option<Vec<usize>>,
}

impl Paths {
    pub fn add<'a>(&mut self, path: impl Iterator<Item = &'a String>, rules: impl IntoIterator<Item = usize>) {
        path.fold(self, |paths, segment| paths.step(segment)).rules.get_or_insert_default().extend(rules);
    }

    fn step(&mut self, segment: &str) -> &mut Self {
        if segment == "*" {
            return self.every.get_or_insert_default();
        }
        let at = self.members.iter().position(|(name, _)| name == segment).unwrap_or_else(|| {
            self.members.push((segment.to_owned(), Self::default()));
            self.members.len() - 1
        });
        &mut self.members[at].1
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty() && self.every.is_none()
    }

    /// The rules for this value's elements, if they are the items.
    pub fn element_rules(&self) -> Option<&[usize]> {
        self.every.as_ref()?.rules.as_deref()
    }

    /// In an object, `*` stands for each list that has no path of its own. It never makes a member an item.
    fn of_member(&self, name: &[u8], value: Value) -> Option<&Self> {
        let named = self.members.iter().find(|(known, _)| known.as_bytes() == name).map(|(_, paths)| paths);
        named.or(self.every.as_deref().filter(|every| every.rules.is_none() && value.is_array()))
    }
}

/// An item, or a value that holds items.
pub(super) struct Branch<'p> {
    pub span: Range<usize>,
    /// Where it starts, counting a member's name.
    pub start: usize,
    /// Where the sibling before it ends; its own start if it is the first.
    pub previous_end: usize,
    /// Where the sibling after it starts.
    pub next_start: Option<usize>,
    pub is_array: bool,
    pub paths: &'p Paths,
    /// Empty for an item.
    pub branches: Vec<Branch<'p>>,
}

/// An element that leads to no item is one itself, so nothing in a batch is left out.
pub(super) fn split<'p>(root: Value, paths: &'p Paths) -> Result<Branch<'p>, TooMany> {
    walk(root, paths, &mut 0)
}

fn walk<'p>(value: Value, paths: &'p Paths, items: &mut usize) -> Result<Branch<'p>, TooMany> {
    let is_array = value.is_array();
    let mut branches: Vec<Branch> = Vec::new();
    let leads_on = if is_array { paths.every.is_some() } else { value.is_object() && !paths.is_empty() };
    let end = if leads_on { walk_children(value, paths, items, &mut branches)? } else { value.span().end };
    let start = value.start();
    Ok(Branch { span: start..end, start, previous_end: start, next_start: None, is_array, paths, branches })
}

/// Returns where `value` ends.
fn walk_children<'p>(
    value: Value,
    paths: &'p Paths,
    items: &mut usize,
    branches: &mut Vec<Branch<'p>>,
) -> Result<usize, TooMany> {
    let mut children = value.children();
    let mut previous_end = None;
    while let Some(child) = children.next() {
        if let Some(last) = branches.last_mut() {
            last.next_start.get_or_insert(child.start);
        }
        let onward = child.name().map_or(paths.every.as_deref(), |name| paths.of_member(&name, child.value));
        let branch = onward.map(|onward| walk(child.value, onward, items)).transpose()?;
        let end = branch.as_ref().map_or_else(|| child.value.span().end, |branch| branch.span.end);
        let counts = |branch: &Branch| value.is_array() || !branch.branches.is_empty() || branch.paths.rules.is_some();
        if let Some(branch) = branch.filter(counts) {
            *items += usize::from(branch.branches.is_empty());
            branches.push(Branch { start: child.start, previous_end: previous_end.unwrap_or(child.start), ..branch });
        }
        if *items > MAX_ITEMS {
            return Err(TooMany::Items);
        }
        if value.is_object() && branches.len() > MAX_LISTS {
            return Err(TooMany::Lists);
        }
        children.resume_at(end);
        previous_end = Some(end);
    }
    Ok(children.parent_end())
}
