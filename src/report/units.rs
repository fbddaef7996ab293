//! Numbers for people to read.

/// `999`, `1.23k`, `23.51M`, `4.00B`, `5.00T` or `1.23E+15`, as TensorFlow's programs print a count.
pub(super) fn count(count: u64) -> String {
    match count.checked_ilog(1000).unwrap_or(0) {
        0 => count.to_string(),
        power @ 1..=4 => {
            let thousandths = count / 1000_u64.pow(power - 1);
            format!("{:.2}{}", thousandths as f64 / 1e3, ["k", "M", "B", "T"][power as usize - 1])
        }
        _ => format!("{:.2E}", count as f64).replace('E', "E+"),
    }
}

pub(super) fn bytes(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_read_as_in_tensorflow() {
        let counts = [0, 999, 1000, 999_999, 23_512_504, 4_000_000_000, 999_000_000_000_000, 1_234_000_000_000_000];
        let expected = ["0", "999", "1.00k", "1000.00k", "23.51M", "4.00B", "999.00T", "1.23E+15"];
        assert_eq!(counts.map(super::count), expected);
    }
}
