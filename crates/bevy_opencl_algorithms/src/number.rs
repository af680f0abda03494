use bytemuck::Pod;

/// `i32`, `u32`, `i64`, `u64`, `f32` or `f64`: what the algorithms sort and add up.
pub trait Number: Pod + Send + Sync + Sealed {}

/// How the host and the kernels see a [`Number`].
pub trait Sealed: Copy {
    /// In OpenCL C: its type, the type that adds it with no overflow trap, and its range.
    const TYPE: &str;
    const WRAPPING_TYPE: &str;
    const RANGE: [&str; 2];
    const IS_SIGNED: bool;
    /// For a float, the bits of infinity.
    const INFINITY_BITS: Option<u64>;

    /// Sorts as the numbers do.
    fn rank(self) -> u64;

    /// A stable sort by [`rank`](Self::rank).
    fn sort_on_host(numbers: &mut [Self]);
}

macro_rules! integers {
    ($($rust:ty = $name:literal, $wrapping:literal, $range:expr;)*) => {$(
        impl Number for $rust {}

        impl Sealed for $rust {
            const TYPE: &str = $name;
            const WRAPPING_TYPE: &str = $wrapping;
            const RANGE: [&str; 2] = $range;
            const IS_SIGNED: bool = Self::MIN != 0;
            const INFINITY_BITS: Option<u64> = None;

            fn rank(self) -> u64 {
                self.abs_diff(Self::MIN).into()
            }

            // Equal integers cannot be told apart.
            fn sort_on_host(numbers: &mut [Self]) {
                numbers.sort_unstable();
            }
        }
    )*};
}

macro_rules! floats {
    ($($rust:ty = $name:literal;)*) => {$(
        impl Number for $rust {}

        impl Sealed for $rust {
            const TYPE: &str = $name;
            const WRAPPING_TYPE: &str = $name;
            const RANGE: [&str; 2] = ["(-INFINITY)", "INFINITY"];
            const IS_SIGNED: bool = true;
            const INFINITY_BITS: Option<u64> = Some(Self::INFINITY.to_bits() as u64);

            fn rank(self) -> u64 {
                match self {
                    _ if self.is_nan() => u64::MAX,
                    _ if self.is_sign_negative() => (!self.to_bits()).into(),
                    _ => (-self).to_bits().into(),
                }
            }

            // Only NaNs rank alike and differ.
            fn sort_on_host(numbers: &mut [Self]) {
                if numbers.iter().any(|number| number.is_nan()) {
                    numbers.sort_by_key(|number| number.rank());
                } else {
                    numbers.sort_unstable_by(Self::total_cmp);
                }
            }
        }
    )*};
}

integers! {
    u32 = "uint", "uint", ["0", "UINT_MAX"];
    i32 = "int", "uint", ["INT_MIN", "INT_MAX"];
    u64 = "ulong", "ulong", ["0", "ULONG_MAX"];
    i64 = "long", "ulong", ["LONG_MIN", "LONG_MAX"];
}

floats! {
    f32 = "float";
    f64 = "double";
}
