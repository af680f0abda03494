use std::sync::Arc;

use bevy::{
    asset::{AssetLoader, AssetPath, LoadContext, io::Reader},
    platform::collections::HashMap,
    prelude::*,
};

/// OpenCL C source, loaded from a `.cl` file or made from text. It is built in the background as
/// soon as it is added, and again whenever it or one of its headers changes.
#[derive(Asset, TypePath, Clone, Debug)]
pub struct ClProgram(pub(super) SourceFile);

impl ClProgram {
    /// A program from text. Errors call it `name`, and its `#include "..."` paths start at the
    /// asset folder.
    pub fn new(name: impl Into<Arc<str>>, source: impl Into<Arc<str>>) -> Self {
        Self(SourceFile { name: name.into(), path: None, text: source.into() })
    }
}

/// A file that a program includes. It is never built alone.
#[derive(Asset, TypePath)]
pub(crate) struct HeaderFile(pub(super) SourceFile);

#[derive(Clone, Debug)]
pub(super) struct SourceFile {
    pub name: Arc<str>,
    pub path: Option<AssetPath<'static>>,
    pub text: Arc<str>,
}

impl SourceFile {
    async fn read(reader: &mut dyn Reader, context: &LoadContext<'_>) -> std::io::Result<Self> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).await?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let path = context.path().clone();
        Ok(Self { name: path.to_string().into(), path: Some(path), text: text.into() })
    }
}

/// The headers that programs include with angle brackets, such as `<bevy_opencl/random.clh>`.
///
/// A plugin adds its own while the app is being built.
#[derive(Resource)]
pub struct ClHeaders(HashMap<Arc<str>, Arc<str>>);

impl Default for ClHeaders {
    fn default() -> Self {
        let headers = bevy_opencl_algorithms::HEADERS.iter();
        Self(headers.map(|&(name, text)| (name.into(), text.into())).collect())
    }
}

impl ClHeaders {
    /// Makes `#include <name>` stand for `text`.
    pub fn add(&mut self, name: impl Into<Arc<str>>, text: impl Into<Arc<str>>) {
        self.0.insert(name.into(), text.into());
    }

    pub(super) fn find(&self, name: &str) -> Result<SourceFile, String> {
        let (name, text) = self.0.get_key_value(name).ok_or_else(|| {
            let mut known: Vec<_> = self.0.keys().map(AsRef::as_ref).collect();
            known.sort_unstable();
            format!("the built-in headers are {}; put quotes around your own", known.join(", "))
        })?;
        Ok(SourceFile { name: name.clone(), path: None, text: text.clone() })
    }
}

macro_rules! source_loader {
    ($loader:ident, $asset:ident, $extension:literal) => {
        #[derive(TypePath)]
        pub(super) struct $loader;

        impl AssetLoader for $loader {
            type Asset = $asset;
            type Settings = ();
            type Error = std::io::Error;

            async fn load(
                &self,
                reader: &mut dyn Reader,
                _: &(),
                context: &mut LoadContext<'_>,
            ) -> std::io::Result<$asset> {
                SourceFile::read(reader, context).await.map($asset)
            }

            fn extensions(&self) -> &[&str] {
                &[$extension]
            }
        }
    };
}

source_loader!(ProgramLoader, ClProgram, "cl");
source_loader!(HeaderLoader, HeaderFile, "clh");
