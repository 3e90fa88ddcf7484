//! A context's USM allocations, by address.
//!
//! A program may have very many small ones. Each of those is two bytes in a table of its page, so
//! that they all stay in the processor's cache.

use std::num::NonZeroU16;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use ur_core::{Addr, AddressTable, Ref, Span};
use ur_device::Device;
use ur_sys::ur_usm_type_t;

const LARGEST: usize = 4096;
/// What drivers align an allocation to.
const STEP: usize = 128;
/// A table lists one start in so many bytes. The drivers' own records keep most starts further apart.
const GRANULE: usize = 1024;
const STEPS: usize = GRANULE / STEP;
const PAGE: usize = 64 << 10;
const _: () = assert!((LARGEST + 1) * STEPS <= 1 << u16::BITS);

/// An allocation as the program sees it. A look-up shows one that borrows its device.
pub struct Allocation<D = Ref<Device>> {
    pub start: Addr,
    pub size: usize,
    pub kind: ur_usm_type_t,
    pub device: D,
    /// The driver's allocation that it lies in.
    pub base: Addr,
}

impl<D> Span for Allocation<D> {
    fn start(&self) -> Addr {
        self.start
    }

    fn size(&self) -> usize {
        self.size
    }
}

impl<D> Allocation<D> {
    fn with<E>(&self, device: E) -> Allocation<E> {
        Allocation {
            start: self.start,
            size: self.size,
            kind: self.kind,
            device,
            base: self.base,
        }
    }

    /// Its size and its step within the granule, if a page needs to know no more.
    fn packed(&self) -> Option<NonZeroU16> {
        let (Addr(start), size) = (self.start, self.size);
        let is_plain = (1..=LARGEST).contains(&size)
            && self.base == self.start
            && start.is_multiple_of(STEP)
            && start % PAGE + size <= PAGE;
        is_plain.then(|| NonZeroU16::new((size * STEPS + start % GRANULE / STEP) as u16))?
    }
}

struct Page<D> {
    start: Addr,
    kind: ur_usm_type_t,
    device: D,
    entries: [Option<NonZeroU16>; PAGE / GRANULE],
}

impl<D> Page<D> {
    fn is_empty(&self) -> bool {
        self.entries.iter().all(Option::is_none)
    }

    #[inline]
    fn get(&self, granule: usize) -> Option<Allocation<&D>> {
        let packed = usize::from(self.entries[granule]?.get());
        let start = self.start + granule * GRANULE + packed % STEPS * STEP;
        Some(Allocation {
            start,
            size: packed / STEPS,
            kind: self.kind,
            device: &self.device,
            base: start,
        })
    }
}

/// The number of an address's page, and of its granule there.
fn locate(address: Addr) -> (usize, usize) {
    (address.0 / PAGE, address.0 % PAGE / GRANULE)
}

pub struct Allocations<D = Ref<Device>>(RwLock<Tables<D>>);

struct Tables<D> {
    pages: FxHashMap<usize, Page<D>>,
    other: AddressTable<Allocation<D>>,
}

impl<D> Default for Allocations<D> {
    fn default() -> Self {
        Self(RwLock::new(Tables {
            pages: FxHashMap::default(),
            other: AddressTable::default(),
        }))
    }
}

impl<D: Clone + PartialEq> Allocations<D> {
    pub fn insert(&self, allocation: Allocation<D>) {
        let Tables { pages, other } = &mut *self.0.write();
        let Some(packed) = allocation.packed() else {
            return other.insert(allocation);
        };
        let (number, granule) = locate(allocation.start);
        // An empty page and its device stay until room runs out, as its addresses tend to come again.
        if pages.len() == pages.capacity() && !pages.contains_key(&number) {
            pages.retain(|_, page| !page.is_empty());
            pages.reserve(pages.len());
        }
        let page = pages.entry(number).or_insert_with(|| Page {
            start: Addr(number * PAGE),
            kind: allocation.kind,
            device: allocation.device.clone(),
            entries: [None; _],
        });
        let mut is_alike = page.kind == allocation.kind && page.device == allocation.device;
        if !is_alike && page.is_empty() {
            (page.kind, page.device) = (allocation.kind, allocation.device.clone());
            is_alike = true;
        }
        match &mut page.entries[granule] {
            entry @ None if is_alike => *entry = Some(packed),
            _ => other.insert(allocation),
        }
    }

    pub fn remove(&self, start: Addr) -> Option<Allocation<D>> {
        let Tables { pages, other } = &mut *self.0.write();
        let (number, granule) = locate(start);
        let small = pages.get_mut(&number).and_then(|page| {
            let found = page.get(granule).filter(|found| found.start == start)?;
            let allocation = found.with(page.device.clone());
            page.entries[granule] = None;
            Some(allocation)
        });
        small.or_else(|| other.remove(start))
    }

    /// Looks at the allocation that contains `address`.
    #[inline]
    pub fn find<T>(&self, address: Addr, look: impl FnOnce(Allocation<&D>) -> T) -> Option<T> {
        let tables = self.0.read();
        let (number, granule) = locate(address);
        let small = tables.pages.get(&number).and_then(|page| {
            let near = granule.saturating_sub(LARGEST / GRANULE)..=granule;
            let mut near = near.rev().filter_map(|granule| page.get(granule));
            let before = near.find(|found| found.start <= address)?;
            (address.0 - before.start.0 < before.size).then_some(before)
        });
        let other = || Some(tables.other.find(address)?).map(|found| found.with(&found.device));
        small.or_else(other).map(look)
    }

    pub(super) fn take_all(&self) -> impl Iterator<Item = Allocation<D>> + use<D> {
        let Tables { pages, other } = &mut *self.0.write();
        let small = std::mem::take(pages).into_values().flat_map(|page| {
            (0..PAGE / GRANULE)
                .filter_map(move |granule| Some(page.get(granule)?.with(page.device.clone())))
        });
        small.chain(std::mem::take(other).into_all())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts<D>(it: &Allocation<D>, device: u8) -> (usize, usize, u32, u8, usize) {
        (it.start.0, it.size, it.kind.0, device, it.base.0)
    }

    #[test]
    fn allocations_of_every_shape_are_found_as_in_a_list() {
        let mut state = 1u64;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % limit
        };
        let (table, mut list) = (Allocations::default(), Vec::<Allocation<u8>>::new());
        for _ in 0..20_000 {
            // Around the end of a page, and now and then unlike its neighbours in one way.
            let odd = below(16);
            let start = (1 + below(9)) * PAGE - 8192 + below(128) * STEP + usize::from(odd == 0);
            let new = Allocation {
                start: Addr(start),
                size: [1, 128, 129, 700, LARGEST - 1, LARGEST, LARGEST + 1][below(7)],
                kind: [ur_usm_type_t::DEVICE, ur_usm_type_t::HOST][usize::from(odd == 1)],
                device: u8::from(odd == 2),
                base: Addr(start - usize::from(odd == 3)),
            };
            let end = start + new.size;
            let clashes =
                |old: &Allocation<u8>| old.start.0 < end && start < old.start.0 + old.size;
            if let Some(old) = list.iter().position(clashes).map(|at| list.swap_remove(at)) {
                assert!(old.size <= STEP || table.remove(old.start + STEP).is_none());
                let removed = table.remove(old.start).map(|it| facts(&it, it.device));
                assert_eq!(removed, Some(facts(&old, old.device)));
            } else {
                list.push(new.with(new.device));
                table.insert(new);
            }
            for address in [start - 1, start, start + below(5000), end - 1, end] {
                let covers = |it: &&Allocation<u8>| address.wrapping_sub(it.start.0) < it.size;
                assert_eq!(
                    table.find(Addr(address), |it| facts(&it, *it.device)),
                    list.iter().find(covers).map(|it| facts(it, it.device))
                );
            }
        }
        let mut left: Vec<_> = table.take_all().map(|it| facts(&it, it.device)).collect();
        let mut listed: Vec<_> = list.iter().map(|it| facts(it, it.device)).collect();
        left.sort_unstable();
        listed.sort_unstable();
        assert_eq!(left, listed);
    }

    #[test]
    fn an_empty_page_takes_another_kind() {
        let (table, start) = (Allocations::default(), Addr(PAGE));
        for kind in [ur_usm_type_t::DEVICE, ur_usm_type_t::HOST] {
            table.insert(Allocation {
                start,
                size: 1,
                kind,
                device: (),
                base: start,
            });
            assert!(table.0.read().other.find(start).is_none());
            assert_eq!(table.remove(start).map(|it| it.kind), Some(kind));
        }
    }

    #[test]
    fn pages_that_have_emptied_are_forgotten() {
        let table = Allocations::default();
        for start in (1..10_000).map(|number| Addr(number * PAGE)) {
            table.insert(Allocation {
                start,
                size: 1,
                kind: ur_usm_type_t::DEVICE,
                device: (),
                base: start,
            });
            assert!(table.remove(start).is_some());
        }
        assert!(table.0.read().pages.len() < 16);
    }
}
