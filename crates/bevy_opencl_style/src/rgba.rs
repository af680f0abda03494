//! Colours in files, as `(red, green, blue, alpha)`. Each module is for `#[serde(with)]`.

use bevy::color::{ColorToComponents, LinearRgba};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Writes one colour.
pub fn serialize<S: Serializer>(color: &LinearRgba, to: S) -> Result<S::Ok, S::Error> {
    color.to_f32_array().serialize(to)
}

/// Reads one colour.
pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<LinearRgba, D::Error> {
    Deserialize::deserialize(from).map(LinearRgba::from_f32_array)
}

macro_rules! list_as {
    ($(#[$doc:meta])* $name:ident, $item:ty, $stored:ty, $store:expr, $load:expr) => {
        $(#[$doc])*
        pub mod $name {
            use bevy::color::{ColorToComponents, LinearRgba};
            use serde::{Deserialize, Deserializer, Serializer};

            /// Writes the list.
            pub fn serialize<S: Serializer>(list: &[$item], to: S) -> Result<S::Ok, S::Error> {
                to.collect_seq(list.iter().copied().map($store))
            }

            /// Reads the list.
            pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<$item>, D::Error> {
                Ok(Vec::<$stored>::deserialize(from)?.into_iter().map($load).collect())
            }
        }
    };
}

list_as!(
    /// A list of colours.
    list,
    LinearRgba,
    [f32; 4],
    LinearRgba::to_f32_array,
    LinearRgba::from_f32_array
);
list_as!(
    /// A list of colours, each after a number.
    keys,
    (f32, LinearRgba),
    (f32, [f32; 4]),
    |(at, color)| (at, color.to_f32_array()),
    |(at, color)| (at, LinearRgba::from_f32_array(color))
);
