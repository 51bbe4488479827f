//! Sizes in bytes, as people type and read them.

/// Parses `16MiB`, `1.5 GB`, `4g` or a plain number of bytes. `KB`, `MB`, `GB` and `TB` are powers
/// of 1000; `KiB` and a bare `K`, and so on, are powers of 1024.
pub fn parse(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let scale = match unit.as_bytes() {
        [] | [b'b'] => Some(1.0),
        [prefix] | [prefix, b'i', b'b'] => power(*prefix).map(|power| 1024f64.powi(power)),
        [prefix, b'b'] => power(*prefix).map(|power| 1000f64.powi(power)),
        _ => None,
    };
    match (number.parse::<f64>(), scale) {
        (Ok(number), Some(scale)) if number * scale < u64::MAX as f64 => {
            Ok((number * scale) as u64)
        }
        (Ok(_), Some(_)) => Err("the size does not fit in 64 bits".into()),
        _ => Err("expected a size such as 512MiB, 4GiB or 1.5GB".into()),
    }
}

fn power(prefix: u8) -> Option<i32> {
    let index = b"kmgt".iter().position(|&known| known == prefix)?;
    Some(index as i32 + 1)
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
    fn a_mutated_size_is_refused_or_keeps_its_number() {
        let mut accepted = 0;
        for mut rng in (0..20_000).map(fastrand::Rng::with_seed) {
            let mut text: Vec<_> = rng
                .choice(["16MiB", "1.5 GB", "123"])
                .unwrap()
                .chars()
                .collect();
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..text.len());
                let symbols: Vec<_> = "09.-+e kTiBé\u{a0}\0".chars().collect();
                let new = std::iter::repeat_n(
                    rng.choice(symbols).unwrap(),
                    rng.choice([1, 1, 400]).unwrap(),
                );
                text.splice(at..at + rng.usize(..2), new);
            }
            let text = String::from_iter(text);
            if let Ok(bytes) = parse(&text) {
                let number = text
                    .trim()
                    .trim_end_matches(|c: char| c.is_alphabetic() || c.is_whitespace());
                assert!(bytes >= number.parse::<f64>().unwrap() as u64, "{text:?}");
                accepted += 1;
            }
        }
        assert!((100..19_000).contains(&accepted), "{accepted}");
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "MiB",
            "-1GiB",
            "1.2.3MB",
            "16 apples",
            "1e3",
            "99999999999TiB",
            "4é",
        ] {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
