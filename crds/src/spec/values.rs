//! Small value types. Each one's CEL rule admits only text that it can parse, so a stored resource always decodes.

use std::{borrow::Cow, fmt, sync::LazyLock, time::Duration};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::schema::{rule, text};

/// Implements `JsonSchema` for a type whose schema is written out.
macro_rules! schema {
    ($type:ty, $schema:expr) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

/// A Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    #[schemars(with = "SecretName")]
    pub name: String,
}

struct SecretName;
schema!(SecretName, text(253, "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", "must be the name of a Secret"));

/// The schema of a source's, issuer's or token's name.
pub(crate) struct Name;
schema!(
    Name,
    text(63, "^[a-z0-9]([-._a-z0-9]*[a-z0-9])?$", "must be lower-case letters and digits, with . _ or - between them")
);

/// The schema of a whole number within bounds.
pub(crate) struct Between<const LEAST: u32, const MOST: u32>;

impl<const LEAST: u32, const MOST: u32> JsonSchema for Between<LEAST, MOST> {
    fn schema_name() -> Cow<'static, str> {
        format!("Between{LEAST}And{MOST}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let bounds = rule(&format!("self >= {LEAST} && self <= {MOST}"), &format!("must be from {LEAST} to {MOST}"));
        json_schema!({"type": "integer", "x-kubernetes-validations": [bounds]})
    }
}

/// An `http://` or `https://` URL that holds no credential, query or fragment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HttpUrl(pub String);
schema!(
    HttpUrl,
    text(
        2048,
        "^https?://[^/@?# ]+(/[^?# ]*)?$",
        "must be an http:// or https:// URL without a user, password, query or fragment"
    )
);

impl HttpUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A positive duration such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(Duration);

const SPAN_PATTERN: &str = "^([1-9][0-9]{0,5}(ms|s|m|h))([0-9]{1,6}(ms|s|m|h)){0,3}$";
const SPAN_MESSAGE: &str = "must be a positive duration such as 30s, 5m or 1h30m";
schema!(Span, text(32, SPAN_PATTERN, SPAN_MESSAGE));

impl Span {
    pub const fn from_secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn duration(self) -> Duration {
        self.0
    }
}

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let duration = Duration::from(text.parse::<kube::core::Duration>().map_err(|_| SPAN_MESSAGE)?);
        if duration < Duration::from_millis(1) || text.starts_with('-') {
            return Err(SPAN_MESSAGE);
        }
        Ok(Self(duration))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0.as_millis();
        for (unit, millis) in [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)] {
            if rest >= millis {
                write!(f, "{}{unit}", rest / millis)?;
                rest %= millis;
            }
        }
        Ok(())
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

/// A number of bytes, written as a Kubernetes quantity such as `512Ki` or `1.5Gi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size(u64);

const SIZE_PATTERN: &str =
    "^([1-9][0-9]{0,17}|0[.][0-9]{0,2}[1-9]|[1-9][0-9]{0,5}[.][0-9]{1,3})(Ki|Mi|Gi|Ti|k|M|G|T)?$";
const SIZE_MESSAGE: &str = "must be a positive size such as 512Ki, 2Mi or 50Gi";
const SIZE_UNITS: [(&str, u64); 8] = [
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
    ("T", 1_000_000_000_000),
    ("G", 1_000_000_000),
    ("M", 1_000_000),
    ("k", 1000),
];
schema!(Size, text(32, SIZE_PATTERN, SIZE_MESSAGE));

impl Size {
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl TryFrom<String> for Size {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(SIZE_PATTERN).expect("the pattern is valid"));
        let parts = PATTERN.captures(&text).ok_or(SIZE_MESSAGE)?;
        let number: f64 = parts[1].parse().map_err(|_| SIZE_MESSAGE)?;
        let suffix = parts.get(2).map_or("", |suffix| suffix.as_str());
        let unit = SIZE_UNITS.iter().find(|(name, _)| *name == suffix).map_or(1, |(_, bytes)| *bytes);
        Ok(Self(((number * unit as f64).ceil() as u64).min(1 << 59)))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match SIZE_UNITS.iter().find(|(_, bytes)| self.0.is_multiple_of(*bytes)) {
            Some((suffix, bytes)) => write!(f, "{}{suffix}", self.0 / bytes),
            None => write!(f, "{}", self.0),
        }
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.to_string()
    }
}

/// A number of cores, written as `2`, `"0.5"` or `500m`. It prints as the API server would store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "String")]
pub struct Cpu(u32);

const CPU_PATTERN: &str = "^([1-9][0-9]{0,5}m|[1-9][0-9]{0,2}([.][0-9]{1,3})?|0[.]([0-9]{0,2}[1-9]|[1-9]0))$";
const CPU_MESSAGE: &str = "must be a positive number of cores such as 2 or 500m";
schema!(Cpu, json_schema!({"x-kubernetes-int-or-string": true, "pattern": CPU_PATTERN, "minimum": 1, "maximum": 999}));

impl Cpu {
    pub const fn from_millis(millis: u32) -> Self {
        Self(millis)
    }

    pub fn millis(self) -> u32 {
        self.0
    }
}

impl TryFrom<IntOrString> for Cpu {
    type Error = &'static str;

    fn try_from(written: IntOrString) -> Result<Self, Self::Error> {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(CPU_PATTERN).expect("the pattern is valid"));
        let text = match written {
            IntOrString::Int(cores) => cores.to_string(),
            IntOrString::String(text) => text,
        };
        let (number, unit) = text.strip_suffix('m').map_or((text.as_str(), 1000.0), |millis| (millis, 1.0));
        let number = number.parse::<f64>().ok().filter(|_| PATTERN.is_match(&text)).ok_or(CPU_MESSAGE)?;
        Ok(Self((number * unit).round() as u32))
    }
}

impl From<Cpu> for String {
    fn from(Cpu(millis): Cpu) -> Self {
        if millis.is_multiple_of(1000) { (millis / 1000).to_string() } else { format!("{millis}m") }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cores_parse_and_print() {
        let printed = |written| Cpu::deserialize(written).ok().map(String::from);
        assert_eq!(printed(json!(2)).unwrap(), "2");
        for (text, expected) in [("0.5", "500m"), ("2000m", "2"), ("1.001", "1001m")] {
            assert_eq!(printed(json!(text)).unwrap(), expected);
        }
        for written in [json!(0), json!(-1), json!("0m"), json!("0.0"), json!("1Gi"), json!("1e3")] {
            assert_eq!(printed(written), None);
        }
    }

    #[test]
    fn spans_parse_and_print() {
        for (text, printed) in [("90s", "1m30s"), ("72h", "72h"), ("1h0m0s", "1h"), ("250ms", "250ms")] {
            assert_eq!(Span::try_from(text.to_owned()).unwrap().to_string(), printed);
        }
        for text in ["0s", "-5m", "5", "1d", ""] {
            assert_eq!(Span::try_from(text.to_owned()), Err(SPAN_MESSAGE), "{text}");
        }
    }

    #[test]
    fn sizes_parse_and_print() {
        for (text, bytes, printed) in [("2Mi", 2 << 20, "2Mi"), ("1.5Gi", 3 << 29, "1536Mi"), ("999", 999, "999")] {
            let size = Size::try_from(text.to_owned()).unwrap();
            assert_eq!((size.bytes(), size.to_string().as_str()), (bytes, printed));
        }
        for text in ["0", "2MB", "-1Gi", "Gi"] {
            assert_eq!(Size::try_from(text.to_owned()), Err(SIZE_MESSAGE), "{text}");
        }
    }
}
