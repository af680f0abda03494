//! What steps measure, for later steps to go by.
//!
//! A step always takes the tally of the step [`LAG`] before it, however early that arrived, so that
//! what it does does not depend on timing, and nothing waits.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
};

use bevy_opencl_world::SimClock;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) const LAG: usize = SimClock::MOST_IN_FLIGHT as usize;

/// The oldest first. Clones share what is still to arrive.
#[derive(Clone, Default)]
pub(crate) struct Lagged<T>(VecDeque<Slot<T>>);

/// It ends as `None` if the tally was lost with its frame.
type Slot<T> = Arc<OnceLock<Option<T>>>;

/// Where a step's tally goes. Dropping it says that none will come.
pub(crate) struct Promise<T>(Slot<T>);

impl<T> Promise<T> {
    pub fn keep(self, tally: T) {
        let _ = self.0.set(Some(tally));
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let _ = self.0.set(None);
    }
}

impl<T: Clone + Default> Lagged<T> {
    pub fn expect(&mut self) -> Promise<T> {
        Promise(self.0.push_back_mut(Arc::default()).clone())
    }

    /// The tally that the next step goes by, or `None` if it has not arrived.
    pub fn take(&mut self) -> Option<T> {
        if self.0.len() < LAG {
            return Some(T::default());
        }
        self.0.pop_front_if(|slot| slot.get().is_some()).as_ref().map(or_default)
    }

    pub fn arrived(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.0.iter().filter_map(|slot| slot.get()?.as_ref())
    }
}

fn or_default<T: Clone + Default>(slot: &Slot<T>) -> T {
    slot.get().cloned().flatten().unwrap_or_default()
}

/// A snapshot's tallies were downloaded ahead of its arrays, so they have all arrived.
impl<T: Clone + Default + Serialize> Serialize for Lagged<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(or_default))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lagged<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tallies = Vec::<T>::deserialize(deserializer)?;
        if tallies.len() > LAG {
            return Err(serde::de::Error::invalid_length(tallies.len(), &"fewer tallies"));
        }
        Ok(Self(tallies.into_iter().map(|tally| Arc::new(Some(tally).into())).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_tally_holds_up_neither_the_simulation_nor_a_snapshot_that_shares_it() {
        let mut tallies = Lagged::<u32>::default();
        let first = tallies.expect();
        (1..LAG).for_each(|_| tallies.expect().keep(7));
        let mut saved = tallies.clone();
        assert_eq!(tallies.take(), None);
        drop(first);
        assert_eq!((tallies.take(), saved.take()), (Some(0), Some(0)));
    }
}
