use std::{fmt, ops::RangeInclusive};

use bevy::prelude::*;
use bevy_opencl_runtime::Error;

/// Far above any real length, speed or strength, and low enough that no step overflows.
pub const MAX_MAGNITUDE: f32 = 1e9;

/// Something went wrong. It is logged, observers of this event hear of it, and the game runs on.
///
/// An error that recurs every frame is reported when it first appears.
#[derive(Event, Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClError {
    /// The entity whose work failed, if there is one.
    pub entity: Option<Entity>,
    /// What went wrong.
    pub kind: ClErrorKind,
}

/// The cause of a [`ClError`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum ClErrorKind {
    #[error(transparent)]
    Runtime(#[from] Error),
    #[error("the device stays as it was, and so does `ClSettings`: {0}")]
    SwitchRefused(Error),
    #[error("could not build {program}:\n{log}")]
    Build { program: String, log: String },
    #[error("kernel `{kernel}` was not launched, because its program failed to build")]
    NotBuilt { kernel: String },
    #[error(
        "commands are being refused, because too many wait for the device or a build. Enqueue \
         per-frame work in the `ClUpdate` schedule, which keeps pace with the device"
    )]
    Backlog,
    #[error("`{field}` {problem}")]
    Invalid { field: String, problem: String },
}

impl ClErrorKind {
    /// Passes if `holds`; otherwise says that `field` must be `rule`, and is `value`.
    pub fn require(
        holds: bool,
        field: &str,
        rule: impl fmt::Display,
        value: impl fmt::Debug,
    ) -> Result<(), Self> {
        if holds {
            return Ok(());
        }
        Err(Self::invalid(field, format!("must be {rule}, but is {value:?}")))
    }

    /// Passes if all of a field's `values` are within `bounds`, which no NaN is.
    pub fn require_range(
        field: &str,
        values: impl IntoIterator<Item = f32>,
        bounds: RangeInclusive<f32>,
    ) -> Result<(), Self> {
        let rule = format_args!("from {} to {}", bounds.start(), bounds.end());
        (values.into_iter())
            .try_for_each(|value| Self::require(bounds.contains(&value), field, rule, value))
    }

    /// Says that `field` has this `problem`.
    pub fn invalid(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Invalid { field: field.into(), problem: problem.into() }
    }

    /// Names an invalid field as one of `owner`: `size` becomes `style.size`.
    #[must_use]
    pub fn within(self, owner: impl fmt::Display) -> Self {
        match self {
            Self::Invalid { field, problem } => Self::invalid(format!("{owner}.{field}"), problem),
            other => other,
        }
    }
}

impl fmt::Display for ClError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entity {
            Some(entity) => write!(f, "entity {entity}: {}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}

impl std::error::Error for ClError {}

/// A command that [`ClQueue`](crate::ClQueue) did not take. It is also reported as a [`ClError`].
///
/// So `?` on it only ends the system's run: a slow device must not make a game panic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refused(pub ClErrorKind);

impl From<Refused> for BevyError {
    fn from(refused: Refused) -> Self {
        Self::ignore(refused.0)
    }
}

impl From<Refused> for ClErrorKind {
    fn from(refused: Refused) -> Self {
        refused.0
    }
}
