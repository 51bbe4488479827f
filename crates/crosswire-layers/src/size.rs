//! Sizes in bytes, as people type them.

use parse_size::{Config, Error};

/// Parses `16MiB`, `1.5 GB`, `4g` or a plain number of bytes. `KB`, `MB`, `GB` and `TB` are powers
/// of 1000; `KiB` and a bare `K`, and so on, are powers of 1024.
pub fn parse(text: &str) -> Result<u64, String> {
    let mut text: String = text.split_whitespace().collect();
    if let [b'.', b'0'..=b'9', ..] = text.as_bytes() {
        text.insert(0, '0');
    }
    let units = match text.ends_with(['b', 'B']) {
        true => Config::new().with_decimal(),
        false => Config::new().with_binary(),
    };
    units.parse_size(text).map_err(|error| match error {
        Error::PosOverflow => "the size does not fit in 64 bits".into(),
        _ => "expected a size such as 512MiB, 4GiB or 1.5GB".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn units_are_binary_or_decimal_in_any_case() {
        assert_eq!(parse("16MiB"), Ok(16 << 20));
        assert_eq!(parse(" 1.5 gb"), Ok(1_500_000_000));
        assert_eq!(parse("4g"), Ok(4 << 30));
        assert_eq!(parse("123"), Ok(123));
    }

    #[test]
    fn every_number_goes_with_every_unit() {
        let numbers = [
            ("7", 7.0),
            ("007", 7.0),
            ("7.", 7.0),
            (".5", 0.5),
            ("2.50", 2.5),
        ];
        for (prefix, power) in ["k", "M", "g", "T"].into_iter().zip(1..) {
            for (suffix, base) in [("", 1024f64), ("iB", 1024.0), ("Ib", 1024.0), ("b", 1000.0)] {
                for (number, value) in numbers {
                    for space in ["", " ", "\t", "\u{a0}"] {
                        let text = format!("{space}{number}{space}{prefix}{suffix}{space}");
                        let bytes = (value * base.powi(power)) as u64;
                        assert_eq!(parse(&text), Ok(bytes), "{text:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "MiB",
            "-1GiB",
            "1.2.3MB",
            "16 apples",
            ".G",
            "99999999999TiB",
            "4é",
        ] {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
