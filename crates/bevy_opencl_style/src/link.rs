use std::fmt;

use bevy::{asset::AssetPath, prelude::*};
use bevy_opencl_ecs::ClErrorKind;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};

/// An image or a mesh. Make one with `.into()`. In a file it is a path.
#[derive(Reflect)]
pub enum AssetLink<A: Asset> {
    /// A path from the asset folder, which is loaded when it is needed.
    Path(String),
    /// An asset that you hold.
    Handle(Handle<A>),
}

impl<A: Asset> AssetLink<A> {
    /// Starts loading a path, which must be [valid](Self::validate), and keeps the handle.
    pub fn load(&mut self, server: &AssetServer) {
        if let Self::Path(path) = self {
            *self = Self::Handle(server.load(std::mem::take(path)));
        }
    }

    /// The asset, unless this is still a path.
    pub fn id(&self) -> Option<AssetId<A>> {
        match self {
            Self::Path(_) => None,
            Self::Handle(handle) => Some(handle.id()),
        }
    }

    /// Passes unless `field` is a path that Bevy cannot read.
    pub fn validate(&self, field: &'static str) -> Result<(), ClErrorKind> {
        let Self::Path(path) = self else { return Ok(()) };
        let is_path = AssetPath::try_parse(path).is_ok_and(|path| !path.is_unapproved());
        ClErrorKind::require(is_path && !path.is_empty(), field, "a path in the asset folder", path)
    }
}

impl<A: Asset> From<&str> for AssetLink<A> {
    fn from(path: &str) -> Self {
        Self::Path(path.replace('\\', "/"))
    }
}

impl<A: Asset> From<Handle<A>> for AssetLink<A> {
    fn from(handle: Handle<A>) -> Self {
        Self::Handle(handle)
    }
}

// By hand, since the derives would ask the same of `A`.
impl<A: Asset> Clone for AssetLink<A> {
    fn clone(&self) -> Self {
        match self {
            Self::Path(path) => Self::Path(path.clone()),
            Self::Handle(handle) => Self::Handle(handle.clone()),
        }
    }
}

impl<A: Asset> PartialEq for AssetLink<A> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path(own), Self::Path(other)) => own == other,
            _ => self.id() == other.id(),
        }
    }
}

impl<A: Asset> fmt::Debug for AssetLink<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.fmt(f),
            Self::Handle(handle) => handle.fmt(f),
        }
    }
}

impl<A: Asset> Serialize for AssetLink<A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Path(path) => path.serialize(serializer),
            Self::Handle(handle) => serializer.collect_str(
                handle.path().ok_or_else(|| S::Error::custom("an asset has no path to save"))?,
            ),
        }
    }
}

impl<'de, A: Asset> Deserialize<'de> for AssetLink<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(deserializer)?.as_str().into())
    }
}
