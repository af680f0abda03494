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
pub(crate) struct Lagged<T>(VecDeque<Arc<OnceLock<T>>>);

impl<T: Clone + Default> Lagged<T> {
    /// Where this step's tally goes when it arrives.
    pub fn expect(&mut self) -> Arc<OnceLock<T>> {
        self.0.push_back_mut(Arc::default()).clone()
    }

    /// The tally that the next step goes by, or `None` if it has not arrived.
    pub fn take(&mut self) -> Option<T> {
        if self.0.len() < LAG {
            return Some(T::default());
        }
        // One that nothing else holds was lost with its frame.
        let is_settled =
            |it: &mut Arc<OnceLock<T>>| it.get().is_some() || Arc::get_mut(it).is_some();
        Some(self.0.pop_front_if(is_settled)?.get().cloned().unwrap_or_default())
    }

    pub fn arrived(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.0.iter().filter_map(|tally| tally.get())
    }
}

/// A snapshot's tallies were downloaded ahead of its arrays, so they have all arrived.
impl<T: Clone + Default + Serialize> Serialize for Lagged<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|tally| tally.get().cloned().unwrap_or_default()))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lagged<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tallies = Vec::<T>::deserialize(deserializer)?;
        if tallies.len() > LAG {
            return Err(serde::de::Error::invalid_length(tallies.len(), &"fewer tallies"));
        }
        Ok(Self(tallies.into_iter().map(|tally| Arc::new(tally.into())).collect()))
    }
}
