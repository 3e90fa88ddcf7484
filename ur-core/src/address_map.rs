//! Values by the range of addresses that each covers.
//!
//! Values are hashed by their start, and an ordered set of starts serves the addresses within. A
//! removed value leaves its place behind, since caches hand the same addresses out again. So only an
//! address that is new from the driver, or one inside a range, costs a walk of the tree.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::FxHashMap;

use crate::Addr;

/// How many more empty places than full ones are kept.
const SPARE_PLACES: usize = 4096;

/// Something that covers a range of addresses.
pub trait Span {
    fn start(&self) -> Addr;

    fn size(&self) -> usize;
}

pub struct AddressTable<T> {
    places: FxHashMap<Addr, Place<T>>,
    /// The keys of `places`.
    starts: BTreeSet<Addr>,
    empty: usize,
}

struct Place<T> {
    /// No other place starts within so many bytes.
    room: usize,
    value: Option<T>,
}

impl<T> Default for AddressTable<T> {
    fn default() -> Self {
        Self {
            places: FxHashMap::default(),
            starts: BTreeSet::new(),
            empty: 0,
        }
    }
}

impl<T: Span> AddressTable<T> {
    pub fn insert(&mut self, value: T) {
        match self.places.get_mut(&value.start()) {
            Some(place) if place.value.is_none() && value.size() <= place.room => {
                place.value = Some(value);
                self.empty -= 1;
            }
            _ => self.make_place(value),
        }
    }

    pub fn remove(&mut self, start: Addr) -> Option<T> {
        let value = self.places.get_mut(&start)?.value.take()?;
        self.empty += 1;
        if 2 * self.empty > self.places.len() + SPARE_PLACES {
            self.forget_empty_places();
        }
        Some(value)
    }

    /// The value that covers `address`.
    #[inline]
    pub fn find(&self, address: Addr) -> Option<&T> {
        let before = || self.places.get(self.starts.range(..address).next_back()?);
        let nearest = self.places.get(&address).or_else(before)?.value.as_ref();
        nearest.filter(|nearest| address.0 - nearest.start().0 < nearest.size())
    }

    pub fn into_all(self) -> impl Iterator<Item = T> {
        self.places.into_values().filter_map(|place| place.value)
    }

    #[cold]
    fn make_place(&mut self, value: T) {
        let start = value.start();
        if let Some(before) = self.starts.range(..start).next_back() {
            let room = &mut self.places.get_mut(before).expect("it is a key").room;
            *room = (start.0 - before.0).min(*room);
        }
        // An empty place within the range would hide the value from the addresses after it.
        let room = loop {
            let Some(&next) = self.starts.range((Excluded(start), Unbounded)).next() else {
                break usize::MAX;
            };
            if next.0 - start.0 >= value.size() || self.places[&next].value.is_some() {
                break next.0 - start.0;
            }
            self.starts.remove(&next);
            self.places.remove(&next);
            self.empty -= 1;
        };
        self.starts.insert(start);
        let value = Some(value);
        let old = self.places.insert(start, Place { room, value });
        self.empty -= usize::from(old.is_some_and(|old| old.value.is_none()));
    }

    #[cold]
    fn forget_empty_places(&mut self) {
        self.places.retain(|_, place| place.value.is_some());
        self.places.shrink_to_fit();
        self.starts = self.places.keys().copied().collect();
        self.empty = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    impl Span for Range<usize> {
        fn start(&self) -> Addr {
            Addr(self.start)
        }

        fn size(&self) -> usize {
            self.len()
        }
    }

    #[test]
    fn ranges_that_come_and_go_are_found_as_in_a_list() {
        const ADDRESSES: usize = 64;
        let mut state = 1u64;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % limit
        };
        let (mut map, mut list) = (AddressTable::default(), Vec::<Range<usize>>::new());
        for _ in 0..5000 {
            let start = below(ADDRESSES);
            let range = start..start + 1 + below(12);
            let clash = list
                .iter()
                .position(|old| old.start < range.end && range.start < old.end);
            if let Some(old) = clash.map(|index| list.swap_remove(index)) {
                assert_eq!(map.remove(Addr(old.start)).as_ref(), Some(&old));
                assert_eq!(map.remove(Addr(old.start)), None);
            } else {
                list.push(range.clone());
                map.insert(range);
            }
            for address in 0..ADDRESSES + 12 {
                let expected = list.iter().find(|range| range.contains(&address));
                assert_eq!(map.find(Addr(address)), expected);
            }
            assert_eq!(map.places.len() - map.empty, list.len());
        }
        assert_eq!(map.into_all().count(), list.len());
    }

    #[test]
    fn addresses_that_never_return_are_forgotten() {
        let mut map = AddressTable::default();
        map.insert(0..8);
        for start in (1..5 * SPARE_PLACES).map(|index| 8 * index) {
            map.insert(start..start + 8);
            map.remove(Addr(start)).unwrap();
            assert!(map.starts.len() <= SPARE_PLACES + 2);
        }
        assert_eq!(map.find(Addr(7)), Some(&(0..8)));
    }
}
