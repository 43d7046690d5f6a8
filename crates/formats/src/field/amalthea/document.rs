//! An Amalthea file as a tree: its elements by name, the references between them, and figures with units.

use std::fmt::Display;

use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;
use tryst_common::time_unit::TimeUnit;

use crate::source::{Loaded, Mistake, Source};
use crate::xml::Tag;

/// The sort of an element, such as `Ticks`. It is empty if the element's name says all.
pub fn type_of(tag: &Tag) -> &str {
    tag.get("xsi:type").map_or("", |name| name.rsplit(':').next().unwrap_or(name))
}

pub fn name_of(tag: &Tag) -> &str {
    tag.get("name").unwrap_or_default()
}

/// The name in a reference such as `Core+0?type=ProcessingUnit`, which is encoded as in a URL.
fn decode(reference: &str) -> String {
    let within_file = reference.rsplit('#').next().unwrap_or(reference).replace('+', " ");
    let decoded = percent_decode_str(&within_file).decode_utf8_lossy();
    decoded.split("?type=").next().unwrap_or_default().to_owned()
}

/// The names that an element refers to: in an attribute, or in elements inside it that have an `href`.
pub fn references(tag: &Tag, role: &str) -> Vec<String> {
    let linked = tag.children.iter().filter(|child| child.name == role).filter_map(|child| child.get("href"));
    tag.get(role).unwrap_or_default().split_whitespace().chain(linked).map(decode).collect()
}

pub fn reference(tag: &Tag, role: &str) -> Option<String> {
    references(tag, role).into_iter().next()
}

/// The least, the mean and the greatest value of a figure that may be random.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    pub low: f64,
    pub mean: f64,
    pub high: f64,
}

impl Spread {
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self { low: change(self.low), mean: change(self.mean), high: change(self.high) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { low: self.low + other.low, mean: self.mean + other.mean, high: self.high + other.high }
    }
}

pub struct Document<'a> {
    file: &'a Source,
    /// The named elements, by the name of their tag and their own.
    named: FxHashMap<(&'a str, &'a str), &'a Tag>,
    /// All elements by the name of their tag, in the order of the file.
    by_tag: FxHashMap<&'a str, Vec<&'a Tag>>,
}

impl<'a> Document<'a> {
    pub fn new(file: &'a Source, root: &'a Tag) -> Loaded<Self> {
        let mut document = Self { file, named: FxHashMap::default(), by_tag: FxHashMap::default() };
        let version = root
            .get("xmlns:am")
            .and_then(|space| space.rsplit_once("/amalthea/"))
            .map(|(_, version)| version);
        match version {
            Some(version) if ["0.9.", "1.", "2.", "3."].iter().any(|known| version.starts_with(known)) => {}
            Some(other) => {
                return Err(document.mistake(
                    root,
                    format!("this is Amalthea {other}, and only 0.9 to 3 are read; migrate it with APP4MC"),
                ));
            }
            None => {
                return Err(document
                    .mistake(root, "this is not an Amalthea model, whose outermost tag is `<am:Amalthea>`"));
            }
        }
        document.index(root);
        Ok(document)
    }

    fn index(&mut self, parent: &'a Tag) {
        for tag in
            parent.children.iter().filter(|tag| tag.get("href").is_none() && tag.name != "componentsModel")
        {
            self.by_tag.entry(&tag.name).or_default().push(tag);
            if let Some(name) = tag.get("name") {
                self.named.entry((&tag.name, name)).or_insert(tag);
            }
            self.index(tag);
        }
    }

    pub fn mistake(&self, tag: &Tag, problem: impl Display) -> Mistake {
        Mistake::at(&self.file.line(tag.line), problem)
    }

    /// Every element with this tag, wherever it is.
    pub fn all(&self, tag: &str) -> &[&'a Tag] {
        self.by_tag.get(tag).map_or(&[], Vec::as_slice)
    }

    /// The element with this tag and name, to which `user` refers.
    pub fn find(&self, tag: &str, name: &str, user: &Tag) -> Loaded<&'a Tag> {
        let named: &FxHashMap<(&str, &str), &'a Tag> = &self.named;
        named.get(&(tag, name)).copied().ok_or_else(|| {
            self.mistake(user, format!("`{name}` is not among this file's `<{tag}>`; if the model is in several files, merge them with APP4MC"))
        })
    }

    /// The element with this tag that `user` refers to in this role, if it does.
    pub fn follow(&self, user: &Tag, role: &str, tag: &str) -> Loaded<Option<&'a Tag>> {
        reference(user, role).map(|name| self.find(tag, &name, user)).transpose()
    }

    pub fn require(&self, user: &Tag, role: &str, tag: &str) -> Loaded<&'a Tag> {
        self.follow(user, role, tag)?
            .ok_or_else(|| self.mistake(user, format!("`<{}>` needs a `{role}`", user.name)))
    }

    /// An attribute that is a number.
    pub fn number(&self, tag: &Tag, attribute: &str) -> Loaded<Option<f64>> {
        let Some(text) = tag.get(attribute) else { return Ok(None) };
        let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        number.map(Some).ok_or_else(|| {
            self.mistake(tag, format!("`{attribute}` must be a number such as 1.5, not `{text:.40}`"))
        })
    }

    /// An element's `value` in seconds, hertz, bytes or bytes a second, as its `unit` says. Without one it is a count.
    pub fn quantity(&self, tag: &Tag) -> Loaded<f64> {
        let value = self.number(tag, "value")?.unwrap_or(0.0);
        let Some(unit) = tag.get("unit") else { return Ok(value) };
        if let Some(time) = TimeUnit::SECOND.read(&format!("{}{unit}", value.abs())) {
            return Ok(time.copysign(value));
        }
        let unit = unit.trim_end_matches("PerSecond");
        let bases = [("Hz", 1.0), ("bit", 0.125), ("B", 1.0)];
        let scale = bases.into_iter().find_map(|(base, factor)| {
            let prefix = unit.strip_suffix(base)?;
            let power = |prefixes: [&str; 5]| prefixes.iter().position(|known| *known == prefix);
            let decimal = power(["", "k", "M", "G", "T"]).map(|power| 1000u64.pow(power as u32));
            let binary = power(["", "Ki", "Mi", "Gi", "Ti"]).map(|power| 1024u64.pow(power as u32));
            Some(decimal.or(binary)? as f64 * factor)
        });
        scale
            .map(|scale| value * scale)
            .ok_or_else(|| self.mistake(tag, format!("the unit `{unit}` is unknown")))
    }

    /// A figure that is either an attribute, or an element inside with a value.
    pub fn figure(&self, tag: &Tag, name: &str) -> Loaded<Option<f64>> {
        match tag.child(name) {
            Some(inner) => self.quantity(inner).map(Some),
            None => self.number(tag, name),
        }
    }

    /// Reads a constant or a distribution, of ticks or of time.
    pub fn spread(&self, tag: &Tag) -> Loaded<Spread> {
        if type_of(tag).ends_with("Constant") {
            let value = self.figure(tag, "value")?.unwrap_or(0.0);
            return Ok(Spread { low: value, mean: value, high: value });
        }
        if type_of(tag).ends_with("Histogram") {
            return self.spread_of_histogram(tag);
        }
        // Before format 0.9.3, the bounds and the distribution were elements of their own.
        let bounds = tag.child("deviation").unwrap_or(tag);
        let shape = bounds.child("distribution").unwrap_or(bounds);
        let low = self.figure(bounds, "lowerBound")?.unwrap_or(0.0);
        let Some(high) = self.figure(bounds, "upperBound")? else {
            return Err(
                self.mistake(tag, "this distribution has no `upperBound`, and so no worst case; give it one")
            );
        };
        if high < low {
            return Err(self.mistake(tag, "the `upperBound` is below the `lowerBound`"));
        }
        let share = self
            .number(shape, "alpha")?
            .zip(self.number(shape, "beta")?)
            .map_or(0.5, |(alpha, beta)| alpha / (alpha + beta));
        let stated = self.figure(shape, "average")?.or(self.figure(shape, "mean")?);
        let mean = stated.unwrap_or(low + share * (high - low));
        Ok(Spread { low, mean: mean.max(low).min(high), high })
    }

    fn spread_of_histogram(&self, histogram: &Tag) -> Loaded<Spread> {
        let mut all = Spread { low: f64::INFINITY, mean: 0.0, high: 0.0 };
        let mut total = 0.0;
        for entry in histogram.all("entries") {
            let (own, weight) = (self.spread(entry)?, self.number(entry, "occurrences")?.unwrap_or(1.0));
            all = Spread {
                low: all.low.min(own.low),
                mean: all.mean + weight * own.mean,
                high: all.high.max(own.high),
            };
            total += weight;
        }
        if total <= 0.0 {
            return Err(self.mistake(histogram, "this histogram has no entries"));
        }
        Ok(Spread { mean: (all.mean / total).max(all.low).min(all.high), ..all })
    }
}
