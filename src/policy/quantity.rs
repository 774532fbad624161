//! Values that are numbers: limits and ports.

use super::value::{Invalid, Shape, TextValue};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::num::NonZeroU16;
use std::time::Duration;

/// An upper bound. No bound at all is the widest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit<T> {
    At(T),
    #[default]
    Unlimited,
}

impl<T: TextValue> TextValue for Limit<T> {
    const SHAPE: Shape = T::SHAPE;

    fn parse(text: &str) -> Result<Self, Invalid> {
        if text == "unlimited" { Ok(Self::Unlimited) } else { T::parse(text).map(Self::At) }
    }
}

impl<T: fmt::Display> fmt::Display for Limit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(bound) => bound.fmt(f),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub Duration);

impl TextValue for Time {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
        time.map(Self).ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not a length of time"),
                "write a number above zero and a unit, such as \"90s\" or \"1h 30m\"",
            )
        })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Count(pub u32);

impl TextValue for Count {
    const SHAPE: Shape = Shape::Number;

    fn parse(text: &str) -> Result<Self, Invalid> {
        text.parse().ok().filter(|&count| count > 0).map(Self).ok_or_else(|| {
            Invalid::new(format!("`{text}` is not a count"), "write a whole number above zero")
        })
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bytes(pub u64);

const UNITS: [(char, u64); 4] = [('T', 1 << 40), ('G', 1 << 30), ('M', 1 << 20), ('K', 1 << 10)];

impl TextValue for Bytes {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let upper = text.to_ascii_uppercase();
        let short = upper.strip_suffix("IB").or(upper.strip_suffix('B')).unwrap_or(&upper);
        let bytes = UNITS.iter().find_map(|&(unit, size)| {
            let number: f64 = short.strip_suffix(unit)?.trim().parse().ok()?;
            Some(number * size as f64).filter(|bytes| (1024.0..u64::MAX as f64).contains(bytes))
        });
        bytes.map(|bytes| Self(bytes as u64 & !1023)).ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not a size"),
                "write a number above zero and K, M, G or T, such as \"8G\"",
            )
        })
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, size)| self.0.is_multiple_of(*size)) {
            Some((unit, size)) => write!(f, "{}{unit}", self.0 / size),
            None => self.0.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Port(pub u16);

impl TextValue for Port {
    const SHAPE: Shape = Shape::Number;

    fn parse(text: &str) -> Result<Self, Invalid> {
        text.parse().map(|port: NonZeroU16| Self(port.get())).map_err(|_| {
            Invalid::new(format!("`{text}` is not a port"), "write a number from 1 to 65535")
        })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A port of the box that appears on the host's loopback.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Published {
    /// Whatever the box listens on.
    Auto,
    Port {
        host: Port,
        inside: Port,
    },
}

impl TextValue for Published {
    const SHAPE: Shape = Shape::Number;

    fn parse(text: &str) -> Result<Self, Invalid> {
        if text == "auto" {
            return Ok(Self::Auto);
        }
        let (host, inside) = text.split_once(':').unwrap_or((text, text));
        match (Port::parse(host), Port::parse(inside)) {
            (Ok(host), Ok(inside)) => Ok(Self::Port { host, inside }),
            _ => Err(Invalid::new(
                format!("`{text}` is not a port to publish"),
                "write PORT, \"HOST_PORT:PORT\" or \"auto\", with ports from 1 to 65535",
            )),
        }
    }
}

impl fmt::Display for Published {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Port { host, inside } if host == inside => inside.fmt(f),
            Self::Port { host, inside } => write!(f, "{host}:{inside}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_a_unit_and_prints_in_the_largest_that_fits() {
        for (text, shown) in [("8G", "8G"), ("1.5 GiB", "1536M"), ("2048mb", "2G")] {
            assert_eq!(Bytes::parse(text).unwrap().to_string(), shown);
        }
        for text in ["8", "0G", "-1G", "G", "nanG", "1e30T", "8é"] {
            assert!(Bytes::parse(text).is_err(), "{text}");
        }
    }
}
