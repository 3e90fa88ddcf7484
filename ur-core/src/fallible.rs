//! Lists whose length the caller chose. With no room for one, the call fails and the program goes on.

use smallvec::SmallVec;

use crate::Result;

/// A list that can say that the host is full.
pub trait Fallible<T>: Default {
    /// Makes sure that so many more items fit.
    fn make_room(&mut self, more: usize) -> Result<()>;

    fn try_push(&mut self, item: T) -> Result<()>;

    fn try_extend_from_slice(&mut self, items: &[T]) -> Result<()>
    where
        T: Copy;

    #[inline]
    fn try_extend(&mut self, items: impl IntoIterator<Item = T>) -> Result<()> {
        let mut items = items.into_iter();
        self.make_room(items.size_hint().0)?;
        items.try_for_each(|item| self.try_push(item))
    }

    #[inline]
    fn try_copy(items: &[T]) -> Result<Self>
    where
        T: Copy,
    {
        let mut list = Self::default();
        list.try_extend_from_slice(items).map(|()| list)
    }

    /// Stops at the first error.
    #[inline]
    fn try_gather(items: impl IntoIterator<Item = Result<T>>) -> Result<Self> {
        let (mut list, mut items) = (Self::default(), items.into_iter());
        list.make_room(items.size_hint().0)?;
        items.try_for_each(|item| list.try_push(item?))?;
        Ok(list)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty => $append:ident;)*) => {$(
        impl<$($generics)*> Fallible<T> for $list {
            #[inline]
            fn make_room(&mut self, more: usize) -> Result<()> {
                if more > self.capacity() - self.len() {
                    self.try_reserve(more).map_err(|_| crate::error!(ERROR_OUT_OF_HOST_MEMORY))?;
                }
                Ok(())
            }

            #[inline]
            fn try_push(&mut self, item: T) -> Result<()> {
                self.make_room(1).map(|()| self.push(item))
            }

            #[inline]
            fn try_extend_from_slice(&mut self, items: &[T]) -> Result<()>
            where
                T: Copy,
            {
                self.make_room(items.len()).map(|()| self.$append(items))
            }
        }
    )*};
}

lists! {
    [T] Vec<T> => extend_from_slice;
    [T, const N: usize] SmallVec<T, N> => extend_from_slice_copy;
}
