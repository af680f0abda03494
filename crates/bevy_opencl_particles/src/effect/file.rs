//! Effects as RON text.

use std::{fmt, ops::RangeInclusive};

use bevy::{
    asset::{AssetLoader, LoadContext, io::Reader},
    prelude::*,
    tasks::futures_lite::AsyncReadExt,
};
use bevy_opencl_ecs::ClErrorKind;
use ron::{extensions::Extensions, ser::PrettyConfig};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::ParticleEffect;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<E> {
    version: u32,
    effect: E,
}

/// A mistake in an effect file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}: {problem}")]
pub struct EffectFileError {
    /// The file's name.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// What is wrong, and in which field.
    pub problem: String,
}

fn options() -> ron::Options {
    ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME)
}

impl ParticleEffect {
    /// Reads and [validates](Self::validate) the contents of an effect file. Errors call it `file`.
    pub fn from_ron(file: &str, contents: impl AsRef<[u8]>) -> Result<Self, EffectFileError> {
        let error = |line, problem| EffectFileError { file: file.to_owned(), line, problem };
        if contents.as_ref().len() > MAX_BYTES {
            return Err(error(1, format!("an effect file has at most {} MiB", MAX_BYTES >> 20)));
        }
        let (text, ..) = encoding_rs::UTF_8.decode(contents.as_ref());
        // First, since another version's fields would be refused as unknown.
        if let Ok(File { version, effect: IgnoredAny }) = options().from_str(&text)
            && version != VERSION
        {
            let problem = format!("`version` is {version}, but this release reads only {VERSION}");
            return Err(error(line_of(&text, "version"), problem));
        }
        let mut effect = parse(&text).map_err(|(line, problem)| error(line, problem))?;
        effect.validate().map_err(|invalid| {
            let field = if let ClErrorKind::Invalid { field, .. } = &invalid { field } else { "" };
            error(line_of(&text, &format!("effect.{field}")), invalid.to_string())
        })?;
        effect.for_each_part("effect.", &mut |part, path| {
            for (name, snippet) in
                [("on_spawn", &mut part.on_spawn), ("on_update", &mut part.on_update)]
            {
                if let Some(snippet) = snippet {
                    snippet.code = snippet.code.replace("\r\n", "\n");
                    snippet.origin = Some((file.into(), line_of(&text, &format!("{path}{name}"))));
                }
            }
        });
        Ok(effect)
    }

    /// The text of its file. It fails for a texture or a mesh that has no path.
    pub fn to_ron(&self) -> Result<String, ron::Error> {
        let style = PrettyConfig::new().compact_ranges(true).escape_strings(false);
        options().to_string_pretty(&File { version: VERSION, effect: self }, style)
    }
}

pub(super) fn range_or_number<'de, D: serde::Deserializer<'de>>(
    reader: D,
) -> Result<RangeInclusive<f32>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number, or a range such as `1..=2`")]
    enum Written {
        Number(f32),
        Range(RangeInclusive<f32>),
    }
    Ok(match Written::deserialize(reader)? {
        Written::Number(number) => number..=number,
        Written::Range(range) => range,
    })
}

fn parse(text: &str) -> Result<ParticleEffect, (usize, String)> {
    let placed = |error: ron::error::SpannedError| (error.span.end.line, error.code.to_string());
    let mut reader = ron::Deserializer::from_str_with_options(text, &options()).map_err(placed)?;
    match serde_path_to_error::deserialize::<_, File<ParticleEffect>>(&mut reader) {
        Ok(file) => {
            reader.end().map(|()| file.effect).map_err(|end| placed(reader.span_error(end)))
        }
        Err(error) => {
            let path = error.path().to_string();
            let (line, problem) = placed(reader.span_error(error.into_inner()));
            let field = path.trim_end_matches(['.', '?']).strip_prefix("effect.");
            Err((line, field.map(|field| format!("`{field}`: {problem}")).unwrap_or(problem)))
        }
    }
}

/// Where the value at a path such as `forces[1].size` starts, or else the nearest around it.
fn line_of(text: &str, path: &str) -> usize {
    let steps = Vec::from_iter(path.split(['.', '[', ']']).filter(|step| !step.is_empty()));
    let stop_at = |depth| options().from_str_seed(text, StopAt(&steps[..depth])).err();
    let mut stops = (1..=steps.len()).rev().filter_map(stop_at);
    let stop = stops.find(|stop| stop.code == ron::Error::custom(FOUND));
    stop.map_or(1, |stop| stop.span.end.line)
}

const FOUND: &str = "found";

/// Fails at the end of a path, since RON gives places only with errors.
struct StopAt<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for StopAt<'_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        if self.0.is_empty() { Err(D::Error::custom(FOUND)) } else { reader.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for StopAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a struct or a list")
    }

    fn visit_some<D: serde::Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        self.deserialize(reader)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == self.0[0] {
                return map.next_value_seed(StopAt(&self.0[1..]));
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        // A step that is no index goes into a wrapper such as `KillInside(..)`.
        let (index, rest) = self.0[0].parse().map_or((0, self.0), |index| (index, &self.0[1..]));
        for _ in 0..index {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(StopAt(rest)).map(drop)
    }
}

#[derive(TypePath)]
pub(crate) struct EffectLoader;

impl AssetLoader for EffectLoader {
    type Asset = ParticleEffect;
    type Settings = ();
    type Error = BevyError;

    async fn load(
        &self,
        reader: &mut dyn Reader,
        _: &(),
        context: &mut LoadContext<'_>,
    ) -> Result<ParticleEffect> {
        let mut bytes = Vec::new();
        reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
        Ok(ParticleEffect::from_ron(&context.path().to_string(), bytes)?)
    }

    fn extensions(&self) -> &[&str] {
        &["effect.ron"]
    }
}
