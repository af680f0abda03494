use bytemuck::Pod;

/// What the keys of a sort are like.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Keys {
    /// Every bit is random
    #[default]
    Random,
    /// Sixteen different values
    Few,
    /// Ascending, but for one in a hundred
    NearlySorted,
}

impl Keys {
    pub(super) fn make<K: Pod + Ord>(self, count: u32, seed: u32) -> Vec<K> {
        let (mut keys, mut rng) =
            (vec![K::zeroed(); count as usize], fastrand::Rng::with_seed(seed.into()));
        rng.fill(bytemuck::cast_slice_mut(&mut keys));
        match self {
            Self::Random => {}
            Self::Few => (16..keys.len()).for_each(|index| keys[index] = keys[rng.usize(..16)]),
            Self::NearlySorted => {
                keys.sort_unstable();
                let len = keys.len();
                (0..len / 200).for_each(|_| keys.swap(rng.usize(..len), rng.usize(..len)));
            }
        }
        keys
    }
}
