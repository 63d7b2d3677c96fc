//! The trie above the buckets.
//!
//! A node is an array of links indexed by up to `LEVEL_BITS` position bits,
//! just as wide as its smallest child needs. A wider child fills several
//! neighbouring links. A node's shape never changes: a link only ever turns to
//! another child of the same span, and anything else builds a new node.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use super::bucket::Bucket;
use crate::position::{Position, Span};
use crate::reclaim::blocks::{self, ALIGN};
use crate::sync::AtomicPtr;
use crate::sync::Ordering::Acquire;
use crate::tuning::LEVEL_BITS;

/// A [`Link`] where readers find it: in a node, or at the root.
pub type AtomicLink = AtomicPtr<()>;

const FANOUT: usize = 1 << LEVEL_BITS;

/// A pointer to a bucket, or to a node with the logarithm of its width in the low bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Link(pub *mut ());

pub enum Child<'a> {
    Bucket(Bucket<'a>),
    Node(&'a [AtomicLink]),
}

impl Link {
    #[inline]
    pub fn load(link: &AtomicLink) -> Link {
        // Acquire pairs with `Plan::install`, which publishes the child's contents.
        Link(link.load(Acquire))
    }

    /// Zero for a bucket.
    #[inline]
    pub fn width_bits(self) -> u8 {
        (self.0.addr() % ALIGN) as u8
    }

    /// # Safety
    /// The target outlives `'a`.
    #[inline]
    pub unsafe fn follow<'a>(self) -> Child<'a> {
        // SAFETY: the caller's promise, and the tag says which kind of target was allocated.
        unsafe {
            match self.width_bits() {
                0 => Child::Bucket(Bucket::from_raw(self.0)),
                bits => Child::Node(slice::from_raw_parts(self.0.byte_sub(bits.into()).cast(), 1 << bits)),
            }
        }
    }

    /// Frees the target alone: neither its children nor its long names.
    ///
    /// # Safety
    /// Nobody uses the target afterwards.
    pub unsafe fn free(self) {
        // SAFETY: the caller's promise, and `Grid::finish` allocated nodes of this size.
        unsafe {
            match self.follow() {
                Child::Bucket(bucket) => bucket.free(),
                Child::Node(links) => {
                    blocks::free(
                        NonNull::new_unchecked(self.0.byte_sub(self.width_bits().into()).cast()),
                        size_of_val(links),
                    );
                }
            }
        }
    }
}

impl Child<'_> {
    pub fn size(&self) -> usize {
        match self {
            Child::Bucket(bucket) => bucket.with_parts().map(Bucket::size).sum(),
            Child::Node(links) => size_of_val(*links),
        }
    }
}

/// Which of the `width` links of the node over `node` a `child` fills.
#[inline]
pub fn links_of(child: Span, node: Span, width: usize) -> Range<usize> {
    let bits = width.ilog2() as u8;
    let first = child.first.bits(node.depth, bits);
    first..first + (width >> (child.depth - node.depth))
}

/// The distinct children of a node that is not being changed.
pub fn children(links: &[AtomicLink]) -> impl Iterator<Item = Link> {
    let mut previous = None;
    links.iter().map(Link::load).filter(move |&link| previous.replace(link) != Some(link))
}

/// A node under construction, at full width.
pub struct Grid {
    pub span: Span,
    links: [Link; FANOUT],
}

impl Grid {
    /// A grid that the caller goes on to fill completely.
    pub fn blank(span: Span) -> Self {
        Grid { span, links: [Link(std::ptr::null_mut()); FANOUT] }
    }

    pub fn copy_of(span: Span, links: &[AtomicLink]) -> Self {
        let mut grid = Grid::blank(span);
        for (copies, link) in grid.links.chunks_mut(FANOUT / links.len()).zip(links) {
            copies.fill(Link::load(link));
        }
        grid
    }

    pub fn get(&self, position: Position) -> Link {
        self.links[position.bits(self.span.depth, LEVEL_BITS)]
    }

    pub fn set(&mut self, child: Span, link: Link) {
        self.links[links_of(child, self.span, FANOUT)].fill(link);
    }

    /// The narrowest node that tells the children apart, or `Err` with the only child.
    pub fn finish(&self) -> Result<Link, Link> {
        let borders = (1..FANOUT).filter(|&index| self.links[index - 1] != self.links[index]);
        let stride = 1 << borders.fold(FANOUT, |all, index| all | index).trailing_zeros();
        let width = FANOUT / stride;
        if width == 1 {
            return Err(self.links[0]);
        }
        // SAFETY: the block has room for the `width` links written.
        unsafe {
            let node = blocks::allocate(width * size_of::<AtomicLink>()).cast::<AtomicLink>().as_ptr();
            for index in 0..width {
                node.add(index).write(AtomicLink::new(self.links[index * stride].0));
            }
            Ok(Link(node.byte_add(width.ilog2() as usize).cast()))
        }
    }
}
