//! One description for Rust types and OpenCL C types, so that the two can be compared.

use std::{any::TypeId, fmt, sync::LazyLock};

use foldhash::HashMap;
use glam::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// OpenCL C's scalar types and their sizes.
const SCALARS: [(&str, usize); 11] = [
    ("char", 1),
    ("uchar", 1),
    ("short", 2),
    ("ushort", 2),
    ("half", 2),
    ("int", 4),
    ("uint", 4),
    ("float", 4),
    ("long", 8),
    ("ulong", 8),
    ("double", 8),
];

/// A scalar, or a vector of scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Vector {
    pub scalar: &'static str,
    pub lanes: usize,
}

impl Vector {
    /// Reads a built-in OpenCL C type name such as `float4`, with its size in bytes.
    pub fn parse(name: &str) -> Option<(Self, usize)> {
        let name = name.replace("unsigned ", "u");
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let (scalar, size) = SCALARS.into_iter().find(|(scalar, _)| *scalar == stem)?;
        let lanes = match &name[stem.len()..] {
            "" => 1,
            digits => digits.parse().ok().filter(|lanes| [2, 3, 4, 8, 16].contains(lanes))?,
        };
        // A three-lane vector is stored as four.
        Some((Self { scalar, lanes }, size * lanes.next_power_of_two()))
    }

    /// The name that [`Self::parse`] reads.
    pub fn name(self) -> String {
        if self.lanes == 1 {
            self.scalar.to_owned()
        } else {
            format!("{}{}", self.scalar, self.lanes)
        }
    }

    /// Every built-in type name that needs no extension, and those of `double`.
    pub fn names() -> impl Iterator<Item = String> {
        let scalars = SCALARS.into_iter().filter(|(scalar, _)| *scalar != "half");
        scalars.flat_map(|(scalar, _)| {
            ["", "2", "3", "4", "8", "16"].map(|lanes| format!("{scalar}{lanes}"))
        })
    }

    /// Whether arrays of the two can share memory: the same stride, or one is the other's scalar.
    pub fn overlays(self, stride: usize, other: Self, other_stride: usize) -> bool {
        self.scalar == other.scalar
            && (stride == other_stride || self.lanes == 1 || other.lanes == 1)
    }
}

impl Serialize for Vector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}

impl<'a> Deserialize<'a> for Vector {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Ok(Self::parse(&name).ok_or_else(|| serde::de::Error::custom("not a built-in type"))?.0)
    }
}

/// The Rust type of an argument or of a buffer's elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostType {
    pub id: TypeId,
    pub name: &'static str,
    pub size: usize,
}

impl HostType {
    pub fn of<T: 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: std::any::type_name::<T>(), size: size_of::<T>() }
    }

    /// What it is in OpenCL C; `None` for a struct.
    pub fn vector(&self) -> Option<Vector> {
        HOST_VECTORS.get(&self.id).copied()
    }

    /// Whether data of this type can be viewed as `other` with no value read as another kind.
    pub fn views_as(&self, other: &Self) -> bool {
        match (self.vector(), other.vector()) {
            _ if other.id == TypeId::of::<u8>() => true,
            (Some(held), Some(wanted)) => held.overlays(self.size, wanted, other.size),
            _ => self.size == other.size,
        }
    }
}

impl fmt::Display for HostType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain_path = !self.name.contains(['<', '[']);
        let last_segment = self.name.rsplit("::").next().filter(|_| is_plain_path);
        f.write_str(last_segment.unwrap_or(self.name))
    }
}

static HOST_VECTORS: LazyLock<HashMap<TypeId, Vector>> = LazyLock::new(|| {
    let mut table = HashMap::default();
    macro_rules! vectors {
        ($scalar:expr, $rust:ty $(, $other:ty = $lanes:literal)*) => {
            let types = [
                (TypeId::of::<$rust>(), 1),
                (TypeId::of::<[$rust; 2]>(), 2),
                (TypeId::of::<[$rust; 3]>(), 3),
                (TypeId::of::<[$rust; 4]>(), 4),
                (TypeId::of::<[$rust; 8]>(), 8),
                (TypeId::of::<[$rust; 16]>(), 16),
                $((TypeId::of::<$other>(), $lanes),)*
            ];
            table.extend(types.map(|(id, lanes)| (id, Vector { scalar: $scalar, lanes })));
        };
    }
    let wide = usize::BITS == 64;
    vectors!("char", i8);
    vectors!("uchar", u8);
    vectors!("short", i16);
    vectors!("ushort", u16);
    vectors!("int", i32, IVec2 = 2, IVec3 = 3, IVec4 = 4);
    vectors!("uint", u32, UVec2 = 2, UVec3 = 3, UVec4 = 4);
    vectors!("long", i64, I64Vec2 = 2, I64Vec3 = 3, I64Vec4 = 4);
    vectors!("ulong", u64, U64Vec2 = 2, U64Vec3 = 3, U64Vec4 = 4);
    vectors!(if wide { "long" } else { "int" }, isize);
    vectors!(if wide { "ulong" } else { "uint" }, usize);
    vectors!("float", f32, Vec2 = 2, Vec3 = 3, Vec3A = 3, Vec4 = 4, Quat = 4, Mat2 = 4, Mat4 = 16);
    vectors!("double", f64, DVec2 = 2, DVec3 = 3, DVec4 = 4);
    table
});
