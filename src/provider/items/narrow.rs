//! The provider's envelope, narrowed to one item by cutting the others out.

use std::ops::Range;

use super::split::Branch;
use crate::model::Place;
use crate::provider::edit::outside;

/// Visits each item in document order, with the values that enclose it, outermost first.
pub(super) fn each_item<'b, 'p>(
    branch: &'b Branch<'p>,
    enclosing: &mut Vec<&'b Branch<'p>>,
    visit: &mut impl FnMut(&[&Branch], &Branch),
) {
    if branch.branches.is_empty() {
        return visit(enclosing, branch);
    }
    enclosing.push(branch);
    branch.branches.iter().for_each(|inner| each_item(inner, enclosing, visit));
    enclosing.pop();
}

/// `cuts` are what else has to go, outside every item.
pub(super) fn place(enclosing: &[&Branch], item: &Branch, mut cuts: Vec<Range<usize>>, body_length: usize) -> Place {
    for (outer, kept) in enclosing.iter().zip(enclosing.iter().skip(1).chain([&item])) {
        match (outer.is_array, outer.branches.first(), outer.branches.last()) {
            (true, Some(first), Some(last)) => cuts.extend([first.start..kept.start, kept.span.end..last.span.end]),
            _ => cut_members(outer, Some(kept), &mut cuts),
        }
    }
    cuts.retain(|cut| !cut.is_empty());
    let cut_before: usize = cuts.iter().filter(|cut| cut.start < item.start).map(Range::len).sum();
    let ranges = if cuts.is_empty() { Vec::new() } else { outside(0..body_length, cuts) };
    Place { ranges, item_at: item.span.start - cut_before }
}

/// Cuts each other item and list of items out of an object, with one comma apiece. The objects around them stay.
fn cut_members(object: &Branch, kept: Option<&Branch>, cuts: &mut Vec<Range<usize>>) {
    // Where the run of cut members that reaches the object's end starts. Those take the comma before them.
    let mut tail = None;
    for member in object.branches.iter().rev().filter(|member| kept.is_none_or(|kept| kept.start != member.start)) {
        if !member.is_array && !member.branches.is_empty() {
            cut_members(member, None, cuts);
            continue;
        }
        match member.next_start.filter(|next| Some(*next) != tail) {
            Some(next) => cuts.push(member.start..next),
            None => {
                cuts.push(member.previous_end..member.span.end);
                tail = Some(member.start);
            }
        }
    }
}
