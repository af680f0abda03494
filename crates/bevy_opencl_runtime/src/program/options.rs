use std::{collections::BTreeMap, ffi::CString};

use crate::{Error, Result};

/// Macros and compiler options for a build. A mistake in one is the build's error.
///
/// ```
/// # use bevy_opencl_runtime::BuildOptions;
/// BuildOptions::new().define("STEPS", 4_u32).define("REAL", "float").option("-cl-mad-enable");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct BuildOptions {
    defines: BTreeMap<String, MacroValue>,
    options: Vec<String>,
}

/// What a macro stands for: a number or a `bool` as a literal of its type, or text as OpenCL C.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MacroValue(String);

impl BuildOptions {
    /// None of either.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a macro. Text may have spaces and quotes, but no line break or comment.
    #[must_use]
    pub fn define(mut self, name: impl Into<String>, value: impl Into<MacroValue>) -> Self {
        self.defines.insert(name.into(), value.into());
        self
    }

    /// Adds one compiler option, such as `-cl-fast-relaxed-math`.
    #[must_use]
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// `source` behind the macros. They go there, since drivers differ in how options are quoted.
    pub(super) fn apply_to(&self, source: &str) -> Result<String> {
        let mut text = String::new();
        for (name, MacroValue(value)) in &self.defines {
            let (identifier, parameters) = name.split_once('(').unwrap_or((name, ")"));
            let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let is_name = identifier.starts_with(|c: char| !c.is_ascii_digit())
                && identifier.chars().all(is_word)
                && (parameters.strip_suffix(')'))
                    .is_some_and(|list| list.chars().all(|c| is_word(c) || ", ".contains(c)));
            Error::require(is_name, format_args!("{name:?} is not a macro name"))?;
            let escapes = value.contains(char::is_control)
                || ["//", "/*", "??/"].iter().any(|opening| value.contains(opening))
                || value.trim_end().ends_with('\\');
            Error::require(
                !escapes,
                format_args!("the macro `{name}` must be one line with no comment, not {value:?}"),
            )?;
            text += &format!("#define {name} {value}\n");
        }
        Ok(format!("{text}#line 1 \"source\"\n{source}"))
    }

    pub(super) fn command_line(&self, extra: &str) -> Result<CString> {
        for option in &self.options {
            let is_plain = |c: char| !c.is_whitespace() && !c.is_control() && !"\"'".contains(c);
            Error::require(
                option.starts_with('-') && option.chars().all(is_plain),
                format_args!("{option:?} is not one compiler option with no space or quote in it"),
            )?;
        }
        let options = self.options.iter().map(String::as_str).chain([extra]);
        Ok(CString::new(options.collect::<Vec<_>>().join(" ").trim()).unwrap_or_default())
    }
}

impl From<&str> for MacroValue {
    fn from(code: &str) -> Self {
        Self(code.to_owned())
    }
}

impl From<String> for MacroValue {
    fn from(code: String) -> Self {
        Self(code)
    }
}

impl From<bool> for MacroValue {
    fn from(value: bool) -> Self {
        Self(u8::from(value).to_string())
    }
}

macro_rules! unsigned_literals {
    ($($number:ty = $suffix:literal),*) => {$(
        impl From<$number> for MacroValue {
            fn from(value: $number) -> Self {
                Self(format!("{value}{}", $suffix))
            }
        }
    )*};
}

macro_rules! signed_literals {
    ($($number:ty = $suffix:literal),*) => {$(
        impl From<$number> for MacroValue {
            fn from(value: $number) -> Self {
                // The least value has no literal, since its negation does not fit the type.
                Self(match value {
                    0.. => format!("{value}{}", $suffix),
                    _ => format!("({}{} - 1)", value + 1, $suffix),
                })
            }
        }
    )*};
}

macro_rules! float_literals {
    ($($number:ty = $suffix:literal),*) => {$(
        impl From<$number> for MacroValue {
            fn from(value: $number) -> Self {
                Self(match value {
                    _ if value.is_nan() => "NAN".to_owned(),
                    <$number>::INFINITY => "INFINITY".to_owned(),
                    <$number>::NEG_INFINITY => "(-INFINITY)".to_owned(),
                    _ => format!("({value:?}{})", $suffix),
                })
            }
        }
    )*};
}

unsigned_literals!(u32 = "u", u64 = "ul", usize = "");
signed_literals!(i32 = "", i64 = "l");
float_literals!(f32 = "f", f64 = "");
